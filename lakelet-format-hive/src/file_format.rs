//! Hive's file formats, which a record names by three Java classes.

use lakelet_core::metastore::StorageDescriptor;
use lakelet_core::{Error, Result};

use crate::symlinks;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileFormat {
    Parquet,
    Text,
    Orc,
    Avro,
    Csv,
    Json,
}

pub(crate) struct Classes {
    pub(crate) serde: &'static str,
    pub(crate) input: &'static str,
    pub(crate) output: &'static str,
}

impl FileFormat {
    const ALL: [Self; 6] = [
        Self::Parquet,
        Self::Text,
        Self::Orc,
        Self::Avro,
        Self::Csv,
        Self::Json,
    ];

    /// By the word after STORED AS, the `format` option, or Spark's provider.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "parquet" | "parquetfile" | "hive" => Self::Parquet,
            "text" | "textfile" => Self::Text,
            "orc" | "orcfile" => Self::Orc,
            "avro" | "avrofile" => Self::Avro,
            "csv" => Self::Csv,
            "json" | "jsonfile" => Self::Json,
            _ => return None,
        })
    }

    /// Both the SerDe and the input format must fit: SequenceFile tables share the SerDe of text.
    pub(crate) fn of(storage: &StorageDescriptor) -> Result<Self> {
        let missing = |what| Error::unsupported(format!("its record names no {what}"));
        let serde = storage.serde.as_deref().ok_or_else(|| missing("SerDe"))?;
        let input = storage.input_format.as_deref();
        let input = input.ok_or_else(|| missing("input format"))?;
        let input_name = simple_name(input);
        let mut formats = Self::ALL
            .into_iter()
            .filter(|format| format.reads_input(input) || symlinks::are_used(storage));
        if formats.clone().next().is_none() {
            let name = input_name.trim_end_matches("InputFormat");
            return Err(Error::unsupported(format!(
                "the {name} format is not supported (input format {input})"
            )));
        }
        let found =
            formats.find(|format| simple_name(format.classes().serde) == simple_name(serde));
        let refusal = || format!("the SerDe {serde} is not supported with {input_name}");
        found.ok_or_else(|| Error::unsupported(refusal()))
    }

    fn reads_input(self, class: &str) -> bool {
        // Before Hive 0.13, Parquet's classes lived in Parquet's own packages.
        let is_old_parquet =
            class.starts_with("parquet.hive.") && class.ends_with("ParquetInputFormat");
        class == self.classes().input || (self == Self::Parquet && is_old_parquet)
    }

    pub(crate) fn classes(self) -> Classes {
        let text = |serde| Classes {
            serde,
            input: "org.apache.hadoop.mapred.TextInputFormat",
            output: "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
        };
        match self {
            Self::Parquet => Classes {
                serde: "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
                input: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
                output: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
            },
            Self::Orc => Classes {
                serde: "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
                input: "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
                output: "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
            },
            Self::Avro => Classes {
                serde: "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
                input: "org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat",
                output: "org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat",
            },
            Self::Text => text("org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"),
            Self::Csv => text("org.apache.hadoop.hive.serde2.OpenCSVSerde"),
            Self::Json => text("org.apache.hive.hcatalog.data.JsonSerDe"),
        }
    }
}

fn simple_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}
