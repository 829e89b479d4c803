//! The options of Spark's `csv`, `json` and `text` sources. One that is not honoured is refused.

use datafusion::arrow::datatypes::Fields;
use lakelet_core::metastore::StorageDescriptor;
use lakelet_core::{Error, Result};

use super::TextKind;
use super::settings::refusal;

const HONOURED: &str = "
    charset comment dateFormat delimiter emptyValue encoding escape header ignoreLeadingWhiteSpace
    ignoreTrailingWhiteSpace lineSep multiLine nanValue negativeInf nullValue positiveInf quote sep
    timeZone timestampFormat";

/// These steer only writing, the inference of a schema, or Spark's own limits.
const WITHOUT_EFFECT: &str = "
    codec columnNameOfCorruptRecord compression dropFieldIfAllNull escapeQuotes ignoreNullFields
    inferSchema inferTimestamp inputBufferSize maxCharsPerColumn maxColumns maxRecordsPerFile
    mergeSchema partitionOverwriteMode path preferDate prefersDecimal primitivesAsString quoteAll
    recursiveFileLookup samplingRatio serialization.format writeNonAsciiCharacterAsCodePoint";

/// These are honoured with some values only.
const SETTINGS: &str = "
    allowBackslashEscapingAnyCharacter=false allowComments=false allowNonNumericNumbers=true
    allowNumericLeadingZeros=false allowSingleQuotes=true allowUnquotedControlChars=false
    allowUnquotedControlChars=true allowUnquotedFieldNames=false enforceSchema=true
    ignoreCorruptFiles=false ignoreMissingFiles=false locale=en-US mode=FAILFAST mode=PERMISSIVE
    unescapedQuoteHandling=STOP_AT_DELIMITER wholetext=false";

/// `has_zoneless_timestamps` is whether any column is of Spark's TIMESTAMP_NTZ.
pub(crate) fn check(
    kind: TextKind,
    storage: &StorageDescriptor,
    fields: &Fields,
    has_zoneless_timestamps: bool,
) -> Result<()> {
    let lists = |list: &str, item: &str| {
        (list.split_whitespace()).any(|listed| listed.eq_ignore_ascii_case(item))
    };
    for (key, value) in &storage.serde_parameters {
        let is_known = lists(HONOURED, key)
            || lists(WITHOUT_EFFECT, key)
            || lists(SETTINGS, &format!("{key}={value}"));
        if !is_known {
            return Err(refusal(&format!("Spark's option {key}"), value));
        }
        // Both of Spark's timestamps have one type here, and these options are for only one of them.
        if has_zoneless_timestamps && lists("timeZone timestampFormat", key) {
            return Err(Error::unsupported(format!(
                "Spark's option {key} is not supported beside a TIMESTAMP_NTZ column"
            )));
        }
    }
    let special =
        (storage.serde_parameter("columnNameOfCorruptRecord")).unwrap_or("_corrupt_record");
    if kind != TextKind::SparkText && fields.find(special).is_some() {
        let problem = format!("`{special}`, Spark's column for malformed lines, is not supported");
        return Err(Error::unsupported(problem));
    }
    Ok(())
}
