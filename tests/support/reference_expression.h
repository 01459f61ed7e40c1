/* The rows of elements.h in double precision. */
#ifndef TESTS_SUPPORT_REFERENCE_EXPRESSION_H
#define TESTS_SUPPORT_REFERENCE_EXPRESSION_H

#include "trainer/calls/elements.h"

double reference_element(Element element, Formula formula, const double arguments[ARGUMENT_COUNT]);

#endif
