//! The character sets that a text file may be in.

use std::borrow::Cow;

/// Only those in which a line end is the same byte as in ASCII, since lines are found first.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Encoding {
    #[default]
    Utf8,
    /// To Java this is not windows-1252, as it is to `encoding_rs`.
    Latin1,
    Other(&'static encoding_rs::Encoding),
}

impl Encoding {
    /// By one of Java's names.
    pub(super) fn named(name: &str) -> Option<Self> {
        let name = name.trim().to_lowercase();
        let label = match name.replace(['-', '_'], "").as_str() {
            "utf8" | "usascii" | "ascii" => return Some(Self::Utf8),
            "iso88591" | "latin1" | "l1" => return Some(Self::Latin1),
            "cp936" | "ms936" => "gbk",
            "cp932" => "shift_jis",
            "cp949" | "ms949" => "euc-kr",
            _ => &name,
        };
        encoding_rs::Encoding::for_label(label.as_bytes())
            .filter(|encoding| encoding.is_ascii_compatible())
            .map(Self::Other)
    }

    /// `None` if the text stays as it is.
    pub(super) fn to_utf8(self, text: &[u8]) -> Option<String> {
        let decoded = match self {
            Self::Utf8 => return None,
            Self::Latin1 => encoding_rs::mem::decode_latin1(text),
            Self::Other(encoding) => encoding.decode_without_bom_handling(text).0,
        };
        match decoded {
            Cow::Borrowed(_) => None,
            Cow::Owned(changed) => Some(changed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_mean_what_they_mean_to_java() {
        let read = |name, text: &[u8]| Encoding::named(name).unwrap().to_utf8(text).unwrap();
        assert_eq!(read("ISO-8859-1", b"\xe9\x80"), "é\u{80}");
        assert_eq!(read("Cp1252", b"\xe9\x80"), "é€");
        assert_eq!(read("SJIS", b"\x95\x5c"), "表");
        assert_eq!(read("GBK", b"\xd6\xd0"), "中");
        assert!(Encoding::named("UTF-16LE").is_none());
    }
}
