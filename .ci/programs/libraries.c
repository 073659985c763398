// Puts real libraries to work. Linked statically, they keep the names of all their functions.
#include <bzlib.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

enum { SIZE = 300000 };
static char text[SIZE], packed[SIZE], unpacked[SIZE];

static int bzip2(unsigned length) {
    unsigned size = SIZE, again = SIZE;
    return BZ2_bzBuffToBuffCompress(packed, &size, text, length, 9, 0, 0) ||
           BZ2_bzBuffToBuffDecompress(unpacked, &again, packed, size, 0, 0) || again != length;
}

static int gzip(unsigned length) {
    uLongf size = SIZE, again = SIZE;
    return compress((Bytef *)packed, &size, (Bytef *)text, length) ||
           uncompress((Bytef *)unpacked, &again, (Bytef *)packed, size) || again != length;
}

static int sqlite(void) {
    sqlite3 *base;
    return sqlite3_open(":memory:", &base) ||
           sqlite3_exec(base,
                        "create table t(a integer primary key, b);"
                        "with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000)"
                        "  insert into t select i, i * 7919 % 1009 from n;"
                        "create index by_b on t(b);"
                        "select b, sum(a) from t where a in (select b * 3 from t) group by b order by 2;",
                        0, 0, 0) ||
           sqlite3_close(base);
}

int main(int count, char **words) {
    unsigned length = 0;
    for (int i = 0; i < 20000; i++) length += sprintf(text + length, "%d %x\n", i, i * i % 9973);
    const char *job = words[count - 1];
    return !strcmp(job, "bzip2") ? bzip2(length) : !strcmp(job, "gzip") ? gzip(length) : sqlite();
}
