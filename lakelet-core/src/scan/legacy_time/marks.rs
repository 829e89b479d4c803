//! What Spark and Hive say of their calendar and zone in the metadata of Parquet and Avro files.

use super::{Calendar, Stored, Zone};
use crate::Result;
use crate::scan::DataFile;

pub(super) const HIVE_ZONE: &str = "writer.time.zone";

/// How a file stores each kind of field. Timestamps that are marked as local are never moved.
#[derive(Clone, Debug)]
pub(in crate::scan) struct WriterMarks {
    pub(in crate::scan) dates: Stored,
    /// Timestamps that are marked as UTC.
    pub(in crate::scan) instants: Stored,
    /// Parquet's old timestamp type.
    pub(in crate::scan) int96: Stored,
}

/// Looks a key up in a file's metadata.
type Metadata<'a> = &'a dyn Fn(&str) -> Option<&'a str>;

/// A file's [`DataFile::wall_clock_zone`].
type ReaderZone = Option<Result<Zone>>;

impl WriterMarks {
    #[cfg(feature = "avro")]
    pub(in crate::scan) const NONE: Self = Self {
        dates: Stored::AsWritten,
        instants: Stored::AsWritten,
        int96: Stored::AsWritten,
    };

    /// `root` is the name of the schema, which is all that tells of Hive before 3.1.2.
    pub(in crate::scan) fn of_parquet(metadata: Metadata<'_>, root: &str, file: &DataFile) -> Self {
        let reader = reader_zone(file);
        if let Some(marks) = Self::of_spark(metadata, &reader) {
            return marks;
        }
        let is_hives = root == "hive_schema";
        let unmarked = if is_hives {
            Calendar::Unknown
        } else {
            Calendar::Gregorian
        };
        // Other writers put the clock's reading itself in an INT96.
        let int96_zone = match &reader {
            Some(_) if !is_hives => Some(Ok(Zone::UTC)),
            other => other.clone(),
        };
        Self {
            dates: Stored::Days(hive_calendar(metadata, "writer.date.proleptic", unmarked)),
            instants: wall_clock(Calendar::Gregorian, reader),
            int96: hive_wall_clock(metadata, unmarked, int96_zone),
        }
    }

    #[cfg(feature = "avro")]
    pub(in crate::scan) fn of_avro(metadata: Metadata<'_>, file: &DataFile) -> Self {
        let reader = reader_zone(file);
        let calendar = hive_calendar(metadata, "writer.proleptic", Calendar::Unknown);
        Self::of_spark(metadata, &reader).unwrap_or_else(|| Self {
            dates: Stored::Days(calendar),
            instants: hive_wall_clock(metadata, calendar, reader),
            int96: Stored::AsWritten,
        })
    }

    fn of_spark(metadata: Metadata<'_>, reader: &ReaderZone) -> Option<Self> {
        let version = match metadata("org.apache.spark.version") {
            Some(version) => {
                let mut numbers = version.split('.').map(str::parse::<u32>);
                (numbers.next()?.ok()?, numbers.next()?.ok()?)
            }
            // Spark began to record its version late in the 2.x series.
            None => metadata("org.apache.spark.sql.parquet.row.metadata").map(|_| (2, 0))?,
        };
        let is_julian = |until, key| version < until || metadata(key).is_some();
        let instants = |is_julian: bool| match reader {
            _ if !is_julian => wall_clock(Calendar::Gregorian, reader.clone()),
            None | Some(Ok(Zone::UTC)) => metadata("org.apache.spark.timeZone")
                .map_or(Ok(Zone::UTC), Zone::parse)
                .map_or_else(Stored::Unreadable, Stored::JavaInstant),
            Some(zone) => wall_clock(Calendar::Julian, Some(zone.clone().map(Zone::of_old_java))),
        };
        let julian_dates = is_julian((3, 0), "org.apache.spark.legacyDateTime");
        Some(Self {
            dates: if julian_dates {
                Stored::Days(Calendar::Julian)
            } else {
                Stored::AsWritten
            },
            instants: instants(julian_dates),
            int96: instants(is_julian((3, 1), "org.apache.spark.legacyINT96")),
        })
    }
}

fn hive_calendar(metadata: Metadata<'_>, key: &str, unmarked: Calendar) -> Calendar {
    match metadata(key) {
        Some("true") => Calendar::Gregorian,
        Some(_) => Calendar::Julian,
        None => unmarked,
    }
}

/// Hive stores the instant at which its own zone showed a time, and may name that zone.
fn hive_wall_clock(metadata: Metadata<'_>, calendar: Calendar, reader: ReaderZone) -> Stored {
    let zone = reader.map(|reader| {
        let zone = metadata(HIVE_ZONE).map_or(reader, Zone::parse)?;
        let is_legacy = metadata("writer.zone.conversion.legacy") == Some("true");
        Ok(if is_legacy { zone.of_old_java() } else { zone })
    });
    wall_clock(calendar, zone)
}

fn wall_clock(calendar: Calendar, zone: ReaderZone) -> Stored {
    match zone.unwrap_or(Ok(Zone::UTC)) {
        Ok(zone) => Stored::WallClock(calendar, zone),
        Err(reason) => Stored::Unreadable(reason),
    }
}

fn reader_zone(file: &DataFile) -> ReaderZone {
    file.wall_clock_zone.as_deref().map(Zone::parse)
}
