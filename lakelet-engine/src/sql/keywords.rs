//! The words that are coloured, completed and suggested. sqlparser's own list has a thousand, many
//! of which are common names of columns.

const KEYWORDS: &str = "\
ADD ALL ALTER ANALYZE AND ANY ARRAY AS ASC ATTACH BETWEEN BIGINT BINARY BOOLEAN BY CASCADE \
CASE CAST CATALOG CATALOGS COLUMNS COPY CREATE CROSS CUBE DATABASES DATE DECIMAL DELETE \
DELIMITED DESC DESCRIBE DETACH DISTINCT DOUBLE DROP ELSE END EXCEPT EXISTS EXPLAIN EXTENDED \
EXTERNAL FALSE FILTER FLOAT FOLLOWING FOR FROM FULL GROUP GROUPING HAVING IF ILIKE IN INNER \
INSERT INT INTERSECT INTERVAL INTO IS JOIN LEFT LIKE LIMIT LOCATION MATCHED MERGE MSCK NATURAL \
NOT NULL NULLS OF OFFSET ON OPTIMIZE OR ORDER OUTER OVER OVERWRITE PARTITION PARTITIONED \
PARTITIONS PRECEDING PRIMARY QUALIFY RECURSIVE RENAME REPAIR REPLACE RESET RESTORE RETAIN \
RIGHT ROLLUP ROWS SCHEMA SCHEMAS SECRET SELECT SERDE SERDEPROPERTIES SET SHOW SMALLINT STORED \
STRING STRUCT TABLE TABLES TBLPROPERTIES TERMINATED THEN TIMESTAMP TINYINT TO TRUE TRUNCATE \
UNBOUNDED UNION UNNEST UPDATE USE USING VACUUM VALUES VARCHAR VARIABLES VERSION WHEN WHERE \
WINDOW WITH ZORDER";

/// In upper case.
pub fn keywords() -> impl Iterator<Item = &'static str> {
    KEYWORDS.split(' ')
}

/// In any case.
pub fn is_keyword(word: &str) -> bool {
    keywords().any(|keyword| keyword.eq_ignore_ascii_case(word))
}

/// The keyword that one slip of a finger would turn into this word.
pub(super) fn mistyped_as(word: &str) -> Option<&'static str> {
    // Short names and plurals, such as `orders`, are near a keyword by chance.
    if !(4..20).contains(&word.len()) || is_keyword(word) {
        return None;
    }
    let word = word.to_uppercase();
    keywords()
        .filter(|keyword| word.strip_suffix('S') != Some(keyword))
        .filter(|keyword| strsim::osa_distance(keyword, &word) == 1)
        .min_by_key(|keyword| keyword.len().abs_diff(word.len()))
}
