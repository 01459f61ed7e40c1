/* Scaled dot-product attention. */
#include "trainer/operations/operations.h"

Value attend(Value queries, Value keys, Value values, Value bias, double scale)
{
    queries = scaled(queries, scale);
    Value scores = matmul(queries, transpose(keys), NULL);
    return matmul(softmax(bias ? add(scores, bias) : scores), values, NULL);
}
