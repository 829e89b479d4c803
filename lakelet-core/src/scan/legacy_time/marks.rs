//! What Spark and Hive say of their calendar and zone in the metadata of Parquet and Avro files.

use super::{Calendar, Stored, Zone};
use crate::Result;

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

impl WriterMarks {
    #[cfg(feature = "avro")]
    pub(in crate::scan) const NONE: Self = Self {
        dates: Stored::AsWritten,
        instants: Stored::AsWritten,
        int96: Stored::AsWritten,
    };

    /// `root` is the name of the schema, which is all that tells of Hive before 3.1.2.
    pub(in crate::scan) fn of_parquet(metadata: Metadata<'_>, root: &str) -> Self {
        if let Some(marks) = Self::of_spark(metadata) {
            return marks;
        }
        let unmarked = match root {
            "hive_schema" => Calendar::Unknown,
            _ => Calendar::Gregorian,
        };
        Self {
            dates: Stored::Days(hive_calendar(metadata, "writer.date.proleptic", unmarked)),
            instants: Stored::AsWritten,
            int96: hive_wall_clock(metadata, unmarked),
        }
    }

    #[cfg(feature = "avro")]
    pub(in crate::scan) fn of_avro(metadata: Metadata<'_>) -> Self {
        let calendar = hive_calendar(metadata, "writer.proleptic", Calendar::Gregorian);
        Self::of_spark(metadata).unwrap_or_else(|| Self {
            dates: Stored::Days(calendar),
            instants: hive_wall_clock(metadata, calendar),
            int96: Stored::AsWritten,
        })
    }

    fn of_spark(metadata: Metadata<'_>) -> Option<Self> {
        let version = match metadata("org.apache.spark.version") {
            Some(version) => {
                let mut numbers = version.split('.').map(str::parse::<u32>);
                (numbers.next()?.ok()?, numbers.next()?.ok()?)
            }
            // Spark began to record its version late in the 2.x series.
            None => metadata("org.apache.spark.sql.parquet.row.metadata").map(|_| (2, 0))?,
        };
        let is_julian = |until, key| version < until || metadata(key).is_some();
        let instants = |is_julian| match is_julian {
            true => zone(metadata, "org.apache.spark.timeZone")
                .map_or_else(Stored::Unreadable, Stored::JavaInstant),
            false => Stored::AsWritten,
        };
        let julian_dates = is_julian((3, 0), "org.apache.spark.legacyDateTime");
        Some(Self {
            dates: match julian_dates {
                true => Stored::Days(Calendar::Julian),
                false => Stored::AsWritten,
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

fn hive_wall_clock(metadata: Metadata<'_>, calendar: Calendar) -> Stored {
    match (
        zone(metadata, "writer.time.zone"),
        metadata("writer.zone.conversion.legacy"),
    ) {
        (Ok(zone), Some("true")) => Stored::WallClock(calendar, zone.of_old_java()),
        (Ok(zone), _) => Stored::WallClock(calendar, zone),
        (Err(reason), _) => Stored::Unreadable(reason),
    }
}

fn zone(metadata: Metadata<'_>, key: &str) -> Result<Zone> {
    metadata(key).map_or(Ok(Zone::UTC), Zone::parse)
}
