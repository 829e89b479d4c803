//! The flags and commands, and the configuration that they add up to.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgAction, ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use lakelet_core::plugin::Plugins;
use lakelet_core::{Error, Result};
use lakelet_engine::Config;
use lakelet_engine::config::ConfigBuilder;

use super::output::TextFormat;
use super::script::Source;

const ABOUT: &str = "\
SQL on Hive, Iceberg, Delta Lake and Paimon tables.

With no -c or -f, it opens a shell on a terminal, and otherwise runs the SQL on standard input.";

const EXAMPLES: &str = "\
Examples:
  lakelet demo
  lakelet thrift://localhost:9083
  lakelet thrift://localhost:9083 -c 'SELECT count(*) FROM sales.orders'
  lakelet glue://eu-west-1 -c 'SHOW SCHEMAS'
  lakelet --config prod.toml -f report.sql -o report.parquet
  echo 'SHOW TABLES' | lakelet --format csv
  lakelet --config prod.toml serve

Exit status: 0 on success, 1 if a statement failed, 2 for bad usage or configuration.";

#[derive(Parser)]
#[command(name = "lakelet", version, about = ABOUT, after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A metastore to attach as the default catalog, such as thrift://host:9083 or glue://[region]
    #[arg(value_name = "METASTORE")]
    metastore: Option<String>,

    /// Run these statements and exit
    #[arg(short = 'c', long = "command", value_name = "SQL")]
    #[arg(allow_hyphen_values = true)] // SQL may start with a `--` comment.
    sql: Vec<String>,

    /// Run the statements in this file and exit
    #[arg(short, long, value_name = "PATH")]
    file: Vec<PathBuf>,

    /// Each `-c` and `-f`, in the order given.
    #[arg(skip)]
    pub(super) scripts: Vec<Source>,

    /// Whose SQL is typed: lakelet, spark, trino or hive
    #[arg(long, value_name = "NAME", value_parser = ["lakelet", "spark", "trino", "athena", "presto", "hive"], ignore_case = true)]
    pub(super) dialect: Option<String>,

    /// Give $NAME this text as its value
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameter)]
    pub(super) parameters: Vec<(String, String)>,

    /// Cancel a statement that takes longer, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub(super) timeout: Option<std::time::Duration>,

    /// Leave the names of the columns out of CSV, TSV and workbooks
    #[arg(long, global = true)]
    pub(super) no_header: bool,

    /// The format of results [default: table]
    #[arg(long, global = true, ignore_case = true)]
    pub(super) format: Option<TextFormat>,

    /// Write the result to a file, here or in a store, in the format of its extension (also .parquet, .arrow and .xlsx)
    #[arg(short, long, global = true, value_name = "PATH")]
    pub(super) output: Option<PathBuf>,

    /// Read settings from this file too
    #[arg(long, global = true, value_name = "PATH")]
    config: Option<PathBuf>,

    /// The catalog to start in
    #[arg(long, global = true, value_name = "NAME")]
    default_catalog: Option<String>,

    /// The schema to start in
    #[arg(long, global = true, value_name = "NAME")]
    default_schema: Option<String>,

    /// Refuse every write to a catalog
    #[arg(long, global = true)]
    read_only: bool,

    /// Print each statement's time to standard error
    #[arg(long, global = true)]
    pub(super) timing: bool,

    /// Log each step to standard error; -vv adds each request to a store
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub(super) verbose: u8,

    #[command(subcommand)]
    pub(super) command: Option<Command>,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Create example tables in the embedded catalog, and join them
    Demo,
    /// Try each catalog, its warehouse and each scoped secret, and say what is wrong
    Doctor,
    /// List the metastores and table formats in this build
    Plugins,
    /// Show or check the configuration
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Serve Arrow Flight SQL
    #[command(after_help = "Example:\n  lakelet --config prod.toml serve --listen 0.0.0.0:32010")]
    Serve {
        /// Any address but loopback needs `server.users` or `server.tokens`
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:32010")]
        listen: String,
        /// Spread large queries over these workers
        #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',')]
        workers: Vec<String>,
    },
    /// Run parts of a server's queries
    Worker {
        /// Any address but loopback needs `server.worker_token`
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:32011")]
        listen: String,
    },
    /// Read a password from standard input, and print its hash for `server.users`
    HashPassword,
    /// Print a script that completes this program's arguments
    #[command(after_help = "Example:\n  source <(lakelet completions bash)")]
    Completions { shell: Shell },
}

#[derive(Subcommand)]
pub(super) enum ConfigCommand {
    /// List the effective settings and where each comes from, with secrets masked
    Show,
    /// Check the settings, without connecting to anything
    Check,
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .ok_or("it must be like day=2026-01-01")?;
    Ok((name.trim_start_matches('$').to_owned(), value.to_owned()))
}

impl Arguments {
    /// Exits if the arguments do not parse, or ask for the help or the version.
    pub(super) fn from_words(words: impl IntoIterator<Item = OsString>) -> Self {
        let command = Self::command().long_version(&*version().leak());
        let matches = command.get_matches_from(words);
        let mut arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        arguments.scripts = arguments.scripts_in_order(&matches);
        arguments
    }

    pub(super) fn completions(shell: Shell) -> Vec<u8> {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Self::command(), "lakelet", &mut script);
        script
    }

    fn scripts_in_order(&self, matches: &ArgMatches) -> Vec<Source> {
        let positions = |id| matches.indices_of(id).into_iter().flatten();
        let texts = positions("sql").zip(self.sql.iter().cloned().map(Source::Text));
        let files = positions("file").zip(self.file.iter().cloned().map(Source::File));
        let mut scripts: Vec<_> = texts.chain(files).collect();
        scripts.sort_by_key(|(position, _)| *position);
        scripts.into_iter().map(|(_, script)| script).collect()
    }

    /// Finds the mistakes that parse.
    pub(super) fn check(&self) -> Result<()> {
        if self.command.is_some() && !self.scripts.is_empty() {
            return Err(Error::config("-c and -f cannot be used with a command"));
        }
        let Some(argument) = &self.metastore else {
            return Ok(());
        };
        let is_word = !argument.contains(char::is_whitespace);
        if is_word && argument.contains("://") {
            return Ok(());
        }
        // Anything longer may be SQL, or an address, with a secret in it.
        let shown = if is_word && !argument.contains('@') {
            format!("`{argument}`")
        } else {
            "the argument".into()
        };
        let program = Self::command();
        let commands = program.get_subcommands().map(clap::Command::get_name);
        let error = Error::config(format!("{shown} is not a command or a metastore's URI"));
        let help = "a URI looks like thrift://host:9083; give SQL with -c, a file with -f";
        Err(error.with_help(help).suggesting(argument, commands))
    }

    /// The standard layers, with the flags on top.
    pub(super) fn config(&self) -> Result<Config> {
        let mut builder = ConfigBuilder::standard(self.config.as_deref());
        if let Some(uri) = &self.metastore {
            builder = builder.metastore_uri(uri, "the command line");
        }
        if let Some(name) = &self.default_catalog {
            builder = builder.set("default_catalog", name, "--default-catalog");
        }
        if let Some(name) = &self.default_schema {
            builder = builder.set("default_schema", name, "--default-schema");
        }
        if self.read_only {
            builder = builder.set("read_only", "true", "--read-only");
        }
        builder.build()
    }
}

fn version() -> String {
    let plugins = Plugins::linked();
    let metastores = Vec::from_iter(plugins.metastores().map(|plugin| plugin.name())).join(", ");
    let formats = Vec::from_iter(plugins.formats().map(|plugin| plugin.name())).join(", ");
    let own = env!("CARGO_PKG_VERSION");
    let engine = datafusion::DATAFUSION_VERSION;
    format!("{own}\nmetastores: {metastores}\nformats: {formats}\nDataFusion {engine}")
}
