//! Starting a transcript's follower, and being one.

use std::{env, process::Command};

use deedbook_capture::{follow::Followed, hook::Hook};

use super::{deliver, flags::open_target};
use crate::{
    Result,
    cli::{Context, Exit},
};

/// Runs the hook's own command line again, to follow the transcript in the background.
pub(super) fn start(hook: &Hook, followed: &Followed) -> Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).arg("--follow");
    followed.start(&hook.memory(), command)
}

/// Spools what the transcript shows, as the hook would.
pub(super) fn run(context: &Context, hook: &Hook, followed: &Followed) -> Result<Exit> {
    followed.run(hook.host, hook.memory(), |mut events| {
        hook.stamp(&mut events);
        let target = open_target(context)?;
        target.spool_events(hook.key.as_deref(), events)?;
        deliver::finish_in_background(context, &target);
        Ok(())
    })?;
    Ok(Exit::Yes)
}
