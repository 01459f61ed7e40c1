/* Pascal VOC: each input is read as an XML file, and as a list of images. */
#include "tasks/detect/loader/voc.h"

#include "tests/fuzz/loader/listing.h"

static const char SOUND[] =
    "<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><!DOCTYPE annotation [<!-- -->]>\n"
    "<annotation><size><width>8</width><height>6</height></size><object><name>c\xe4t &amp; co</name>\n"
    "<difficult>1</difficult><part><name>ear</name></part><bndbox><xmin>1</xmin><ymin>2,5</ymin>\n"
    "<xmax>3e0</xmax><ymax><![CDATA[4]]></ymax></bndbox></object></annotation>";

void fuzz_begin(void)
{
    make_images();
    fuzz_file("data/Annotations/a.xml", SOUND, strlen(SOUND));
    fuzz_file("beside/a.jpg", "", 0);
    fuzz_seed_text(SOUND);
    fuzz_seed_text(
        "<annotation><object><name>a</name><robndbox><cx>4</cx><cy>3</cy><w>2</w><h>1</h><angle>0.5</angle>"
        "</robndbox><attributes><attribute><name>rotation</name><value>40</value></attribute></attributes>"
        "</object></annotation>");
    fuzz_seed_text("a\r\n1 -1\n\"images\\x\\c.jpg\"\nimages/a.jpg Annotations/a.xml\n# gone");
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    fuzz_file("beside/a.xml", data, bytes);
    list_twice(voc_list_scenes, fuzz_path("beside"));
    list_twice(voc_list_scenes, fuzz_file("data/ImageSets/Main/train.txt", data, bytes));
}
