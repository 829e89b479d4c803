//! The settings that say which lines a file has, whatever is on them.

use lakelet_core::Result;

use super::encoding::Encoding;
use super::settings::Settings;

/// Set for a file that was found to have no LF.
pub(super) const ENDS_IN_CR: &str = "lakelet.lines.end.in.cr";
/// The footer is held in memory. Hive's own limit is 100 lines.
const MAX_FOOTER_LINES: usize = 10_000;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Framing {
    pub(super) line_ends: LineEnds,
    pub(super) header_lines: usize,
    pub(super) footer_lines: usize,
    pub(super) encoding: Encoding,
    pub(super) ends_in_cr: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum LineEnds {
    /// Each of LF, CR and CRLF, as in Hadoop.
    #[default]
    Any,
    Lf,
    /// `Lf` if that ends the first line of the file, and otherwise `Any`.
    AsTheFirst,
}

impl Framing {
    pub(super) fn of_hive(settings: Settings<'_, '_>) -> Result<Self> {
        // Hive writes by this setting, and does not read by it.
        settings.parsed("line.delim", |end| {
            ["\n", "10", "\r\n"].contains(&end).then_some(())
        })?;
        let count = |key, most| settings.count(key, most).map(Option::unwrap_or_default);
        Ok(Self {
            line_ends: only_lf(settings, "textinputformat.record.delimiter")?.unwrap_or_default(),
            ends_in_cr: settings.is(ENDS_IN_CR, "true"),
            header_lines: count("skip.header.line.count", usize::MAX)?,
            footer_lines: count("skip.footer.line.count", MAX_FOOTER_LINES)?,
            encoding: (settings.parsed("serialization.encoding", Encoding::named)?)
                .unwrap_or_default(),
        })
    }

    /// For the files that people save, whose decoders find the header, and keep a CR inside quotes.
    pub(super) fn of_saved_files(mut self) -> Self {
        if self.footer_lines == 0 && !self.ends_in_cr {
            self.line_ends = LineEnds::Lf;
        }
        self.header_lines = 0;
        self
    }

    pub(super) fn of_spark(options: Settings<'_, '_>) -> Result<Self> {
        let usual_ends = if options.is("multiLine", "true") {
            LineEnds::AsTheFirst
        } else {
            LineEnds::Any
        };
        let encoding = |key| options.parsed(key, Encoding::named);
        Ok(Self {
            line_ends: only_lf(options, "lineSep")?.unwrap_or(usual_ends),
            encoding: (encoding("encoding")?.or(encoding("charset")?)).unwrap_or_default(),
            ..Self::default()
        })
    }

    /// A range cannot tell which lines are the last, or the second, of its file.
    pub(super) fn can_split(&self) -> bool {
        self.header_lines <= 1 && self.footer_lines == 0 && self.line_ends != LineEnds::AsTheFirst
    }
}

fn only_lf(settings: Settings<'_, '_>, key: &str) -> Result<Option<LineEnds>> {
    settings.parsed(key, |end| (end == "\n").then_some(LineEnds::Lf))
}
