//! The command line, for a binary of your own that links more plugins.
//!
//! ```no_run
//! # mod my_plugin {}
//! use my_plugin as _;
//!
//! fn main() -> std::process::ExitCode {
//!     lakelet::cli::main()
//! }
//! ```

mod allocator;
mod arguments;
mod demo;
mod doctor;
mod excerpt;
mod listings;
mod logging;
mod output;
mod progress;
mod runner;
mod script;
mod secrecy;
#[cfg(feature = "server")]
mod server;
mod shell;
mod signals;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use lakelet_core::Error;

use self::arguments::{Arguments, Command, ConfigCommand};
use self::output::Output;
use self::runner::Runner;
use self::script::Script;
use self::signals::Signals;

/// Parsing, planning and running a statement all recurse as deep as it nests.
const STACK_SIZE: usize = 64 << 20;

/// Runs `lakelet` with this process's arguments, and returns the status to exit with.
///
/// It takes over the panic hook and the handling of SIGINT and SIGTERM, and starts a Tokio runtime
/// of its own, so call it from a plain `fn main`.
pub fn main() -> ExitCode {
    ExitCode::from(main_with(std::env::args_os()))
}

/// [`main`], for a process whose own arguments are others, as Python's are. The first is the program's name.
pub fn main_with(words: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = Arguments::from_words(words);
    // A panic is reported once, as an error, where it is caught.
    std::panic::set_hook(Box::new(|_| {}));
    let outcome = signals::supervise(move |signals| catching_panics(|| run(&arguments, signals)));
    outcome.map_or_else(Stop::report, |()| 0)
}

fn run(arguments: &Arguments, signals: Signals) -> Outcome {
    arguments.check().map_err(Stop::Usage)?;
    let is_service = matches!(
        arguments.command,
        Some(Command::Serve { .. } | Command::Worker { .. })
    );
    logging::start(arguments.verbose, is_service);
    let config = || arguments.config().map_err(Stop::Usage);
    let output = || {
        Output::open(arguments.output.as_deref(), arguments.format)
            .map(|output| output.with_header(!arguments.no_header))
    };
    let for_engine = || config().inspect(|config| allocator::watch(config.memory_limit()));
    let runner = || Runner::start(for_engine()?, arguments, signals.clone());

    match &arguments.command {
        Some(Command::Completions { shell }) => output()?.print(&Arguments::completions(*shell)),
        Some(Command::Plugins) => listings::plugins(output()?),
        Some(Command::Config(ConfigCommand::Show)) => listings::settings(&config()?, output()?),
        Some(Command::Config(ConfigCommand::Check)) => {
            #[cfg(feature = "server")]
            lakelet_server::check(&config()?).map_err(Stop::Usage)?;
            config().map(|_| say("The configuration is valid."))
        }
        #[cfg(feature = "server")]
        Some(Command::Serve { listen, workers }) => {
            server::serve(for_engine()?, listen, workers, &signals)
        }
        #[cfg(feature = "server")]
        Some(Command::Worker { listen }) => server::work(for_engine()?, listen, &signals),
        #[cfg(feature = "server")]
        Some(Command::HashPassword) => server::hash_password(&signals),
        #[cfg(not(feature = "server"))]
        Some(Command::Serve { .. } | Command::Worker { .. } | Command::HashPassword) => {
            let error = Error::config("this build has no `server` feature");
            Err(Stop::Usage(
                error.with_help("use a build with the `server` feature"),
            ))
        }
        Some(Command::Doctor) => doctor::run(&runner()?, output()?),
        Some(Command::Demo) => demo::run(&runner()?, output()?),
        None if arguments.scripts.is_empty() && std::io::stdin().is_terminal() => {
            if arguments.output.is_some() {
                let error = Error::config("the shell cannot write to --output");
                return Err(Stop::Usage(error.with_help("give the query with -c or -f")));
            }
            let mut output = output()?;
            if arguments.format.is_none() && std::io::stdout().is_terminal() {
                output.set_format(None);
            }
            shell::run(config()?.data_dir(), &runner()?, output)
        }
        None => {
            let scripts = Script::open_all(&arguments.scripts).map_err(Stop::Usage)?;
            let runner = runner()?;
            let mut output = output()?;
            for script in scripts {
                script.for_each_statement(
                    |text| runner.session.split(text),
                    |statement| runner.run(statement, &mut output),
                )?;
            }
            output.commit_through(|file, target| runner.wait(runner.session.upload(file, target)))
        }
    }
}

type Outcome<T = ()> = Result<T, Stop>;

/// Why the program, or a statement in the shell, ended early.
#[derive(Debug)]
enum Stop {
    /// With the place in the statement, if it can be shown.
    Failed(Error, Option<String>),
    /// The arguments or the configuration are wrong.
    Usage(Error),
    /// By the signal of this number.
    Interrupted(u8),
    /// The reader has all that it wants, as with `| head`.
    ClosedPipe,
}

impl Stop {
    /// Tells the user, and returns the exit status.
    fn report(self) -> u8 {
        let (message, status) = match self {
            Self::Failed(error, None) => (error.to_string(), 1),
            Self::Failed(error, Some(excerpt)) => (format!("{error}\n{excerpt}"), 1),
            Self::Usage(error) => (error.to_string(), 2),
            Self::Interrupted(signal) => ("interrupted".into(), 128 + signal),
            Self::ClosedPipe => return 0,
        };
        let label = console::style("error:").for_stderr().red().bold();
        say(format_args!("{label} {message}"));
        status
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error, None)
    }
}

fn catching_panics(work: impl FnOnce() -> Outcome) -> Outcome {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let error = Error::from_panic(panic.as_ref()).context("internal error");
        let help = "this is a fault in Lakelet; please report it";
        Err(error.with_help(help).into())
    })
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
fn say(message: impl Display) {
    let _ = std::io::stderr().write_all(format!("{message}\n").as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let Err(Stop::Failed(error, _)) = catching_panics(|| panic!("index {} is too big", 3))
        else {
            panic!("it should have failed");
        };
        assert_eq!(error.summary(), "internal error: index 3 is too big");
    }
}
