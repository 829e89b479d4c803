//! The baseline of `cargo xtask bench`: stock DataFusion on folders of Parquet files.
//!
//! Usage: `plain_scan SCRIPT FOLDER...`. Each folder becomes a table of its name. The statements
//! in the script end with `;` and a line break.
//!
//! It uses none of Lakelet. It shares the allocator, exact decimal literals and the output of
//! `lakelet --timing --format jsonl`, so that the times differ only by what Lakelet adds.

use std::error::Error;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use datafusion::arrow::json::WriterBuilder;
use datafusion::arrow::json::writer::LineDelimited;
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use futures::TryStreamExt;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let script = arguments
        .next()
        .ok_or("usage: plain_scan SCRIPT FOLDER...")?;

    let mut config = SessionConfig::new();
    config.options_mut().sql_parser.parse_float_as_decimal = true;
    let context = SessionContext::new_with_config(config);
    for folder in arguments {
        let name = Path::new(&folder)
            .file_name()
            .ok_or("a folder has no name")?;
        let name = name.to_string_lossy().into_owned();
        context
            .register_parquet(name, &folder, ParquetReadOptions::default())
            .await?;
    }

    for statement in std::fs::read_to_string(script)?.split_terminator(";\n") {
        let start = Instant::now();
        print_rows(&context, statement).await?;
        eprintln!("time: {:.6} s", start.elapsed().as_secs_f64());
    }
    Ok(())
}

async fn print_rows(context: &SessionContext, sql: &str) -> Result<(), Box<dyn Error>> {
    let mut batches = context.sql(sql).await?.execute_stream().await?;
    let mut writer = WriterBuilder::new()
        .with_explicit_nulls(true)
        .build::<_, LineDelimited>(BufWriter::new(std::io::stdout()));
    while let Some(batch) = batches.try_next().await? {
        writer.write(&batch)?;
    }
    Ok(writer.into_inner().flush()?)
}
