//! How a command ends. Scripts rely on these codes.

use std::process::ExitCode;

use crate::output;

pub const CODES: &str = "Exit codes:
  0  Done
  1  An error: bad input, no such object, or no access
  2  The command line is not understood
  3  Something was found: by doctor, or by plan or drift with --exit-code
  4  What was waited for has failed, or has been halted or braked
  5  It has not happened within --timeout";

/// An outcome that is no error of hubctl's own.
#[derive(Debug, thiserror::Error)]
pub enum Ending {
    #[error("")]
    Found,
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    TimedOut(String),
}

pub fn found_if(holds: bool) -> anyhow::Result<()> {
    if holds { Err(Ending::Found.into()) } else { Ok(()) }
}

pub fn code(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    let code = match error.downcast_ref() {
        Some(Ending::Found) => return 3.into(),
        Some(Ending::Failed(_)) => 4,
        Some(Ending::TimedOut(_)) => 5,
        None => 1,
    };
    output::tell(&format!("error: {}", fairlead_shared::text::causes(&*error)));
    code.into()
}
