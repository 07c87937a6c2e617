//! What follows from an action's headers alone.

use deedbook_proto::v1::{Flag, Header, Kind, Outcome};

use crate::model::{
    action::Status,
    effect::Effect,
    enforcement::{Answered, ENFORCE_CHECK},
    governance::Grade,
    marks,
    touches::{Basis, Condition, Manner},
};

/// What the signers of one grade said of an action's outcome.
#[derive(Clone, Copy, Debug, Default)]
struct Account {
    commands: u32,
    successes: u32,
    /// Results that end a command, in any way.
    endings: u32,
    cost: u64,
    failed: bool,
    /// A failure that came before the command started.
    not_started: bool,
    /// A success whose exit code was not 0, so that any part of the command may have failed.
    nonzero_exit: bool,
    denied: bool,
    /// Results that only say that enforcement stopped a command, which a later try may undo.
    blocks: u32,
    /// Commands of which an observer saw everything.
    observed_in_full: u32,
    /// A result that says neither, such as "still running".
    open: bool,
}

/// An action's status, folded from its headers. Their order does not matter.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    accounts: [Account; 3],
    granted: bool,
    refused: bool,
    /// Enforcement refused an attempt, or could not ask the ledger.
    blocked: bool,
    permitted: bool,
    ran_for_real: bool,
    /// An observer says that something may have gone unseen.
    has_blind_spot: bool,
    /// An imported command says that it ran in place of the others.
    has_as_run: bool,
    /// An imported result says that the action repeats one of another run.
    has_copy_mark: bool,
}

impl Tally {
    pub fn add(&mut self, header: &Header, grade: Grade) {
        let account = &mut self.accounts[grade as usize];
        let outcome = header.meaningful_outcome();
        let is_marked = |mark| grade == Grade::Imported && header.check == mark;
        if header.kind() == Kind::Result {
            let is_ending = !matches!(outcome, Outcome::Running | Outcome::Unspecified);
            account.endings = account.endings.saturating_add(is_ending.into());
            account.cost = account.cost.saturating_add(header.cost.unwrap_or(0));
        }
        match (header.kind(), outcome) {
            (Kind::Validation, _) if header.check == marks::OBSERVED_IN_FULL => {
                account.observed_in_full = account.observed_in_full.saturating_add(1);
            }
            (Kind::Validation, _) if header.check == marks::OBSERVED_IN_PART => {
                self.has_blind_spot = true;
            }
            (Kind::Command, _) if is_marked(marks::AS_RUN) => {
                self.has_as_run = true;
            }
            (Kind::Command, _) => {
                account.commands = account.commands.saturating_add(1);
                self.ran_for_real |= !header.has(Flag::DryRun);
            }
            (Kind::Result, Outcome::Unspecified) if is_marked(marks::COPY) => {
                self.has_copy_mark = true;
            }
            (Kind::Result, Outcome::Succeeded) => {
                account.successes = account.successes.saturating_add(1);
                account.nonzero_exit |= is_marked(marks::NONZERO_EXIT);
            }
            (Kind::Result, Outcome::Failed) if is_marked(marks::NOT_STARTED) => {
                account.not_started = true;
            }
            (Kind::Result, Outcome::Failed) => account.failed = true,
            (Kind::Result, Outcome::Denied) if header.check == ENFORCE_CHECK => {
                account.blocks = account.blocks.saturating_add(1);
            }
            (Kind::Result, Outcome::Denied) => account.denied = true,
            (Kind::Validation, Outcome::Skipped) if header.check == ENFORCE_CHECK => {
                self.blocked = true;
            }
            (Kind::Validation, _) if grade == Grade::Attested => {
                match Answered::stated_by(header) {
                    Some(Answered::Refusal(_)) => self.blocked = true,
                    Some(Answered::Permit { .. }) => self.permitted = true,
                    None => {}
                }
            }
            (Kind::Result, _) => account.open = true,
            (Kind::Approval, Outcome::Denied) => self.refused = true,
            (Kind::Approval, Outcome::Granted | Outcome::Waived) => self.granted = true,
            _ => {}
        }
    }

    pub fn ran(&self) -> bool {
        self.accounts.iter().any(|account| account.commands > 0)
    }

    /// The best grade at which a result was given.
    pub fn deciding_grade(&self) -> Option<Grade> {
        [Grade::Attested, Grade::Claimed, Grade::Imported].into_iter().find(|grade| {
            let account = &self.accounts[*grade as usize];
            account.endings > 0 || account.open
        })
    }

    /// Says how its commands ended. The best-graded account decides. In it, one failure or one command without a result is
    /// enough to withhold success.
    pub fn status(&self) -> Status {
        match self.deciding_grade().map(|grade| &self.accounts[grade as usize]) {
            Some(account) if account.failed || account.not_started => Status::Failed,
            Some(account) if account.denied => Status::Denied,
            Some(account) if account.blocks > 0 && account.successes == 0 => Status::Denied,
            Some(account)
                if account.successes.saturating_add(account.blocks) >= account.commands.max(1) =>
            {
                Status::Succeeded
            }
            None if self.ran() || self.permitted => Status::Unknown,
            None if self.blocked || (self.refused && !self.granted) => Status::Denied,
            _ => Status::Unknown,
        }
    }

    /// No party can call an action a dry run against a better-graded result.
    pub fn was_dry_run(&self) -> bool {
        let from = self.deciding_grade().map_or(0, |grade| grade as usize);
        !self.ran_for_real && self.accounts[from..].iter().any(|account| account.commands > 0)
    }

    /// Whether every command was stopped, on the word of a party graded at least `grade`.
    fn was_stopped(&self, grade: Grade) -> bool {
        self.deciding_grade().filter(|deciding| *deciding >= grade).is_some_and(|deciding| {
            let Account { commands, successes, endings, failed, open, .. } =
                self.accounts[deciding as usize];
            !failed && !open && successes == 0 && endings >= commands
        })
    }

    /// Whether one of this action's commands was neither a dry run nor stopped.
    pub fn really_ran(&self, command: &Header, grade: Grade) -> bool {
        let is_dry_run = command.has(Flag::DryRun) && (self.ran_for_real || self.was_dry_run());
        let is_replaced = self.is_corrected() && !marks::is_as_run(command);
        !is_dry_run && !is_replaced && !self.was_stopped(grade)
    }

    /// Whether it only repeats an action of another run. One that a better-graded party saw does not.
    pub fn is_copy(&self) -> bool {
        self.has_copy_mark && self.best_command_grade() == Grade::Imported
    }

    /// Whether one command replaces the others. It cannot replace a better-graded one.
    fn is_corrected(&self) -> bool {
        self.has_as_run && self.best_command_grade() == Grade::Imported
    }

    /// Whether a touch is that of a command which another replaces.
    fn is_replaced(&self, touch: Manner) -> bool {
        let follows_action = matches!(touch.condition(), Condition::AsAction | Condition::Perhaps);
        follows_action && self.is_corrected() && !touch.is_as_run()
    }

    fn deciding_account(&self) -> Account {
        self.deciding_grade().map(|grade| self.accounts[grade as usize]).unwrap_or_default()
    }

    pub fn has_really_run(&self) -> bool {
        self.ran() && !self.was_dry_run() && !self.was_stopped(self.best_command_grade())
    }

    pub fn best_command_grade(&self) -> Grade {
        let has_command = |grade: &Grade| self.accounts[*grade as usize].commands > 0;
        [Grade::Attested, Grade::Claimed].into_iter().find(has_command).unwrap_or(Grade::Imported)
    }

    /// Whether a party graded at least `grade` gave as many endings as the best-graded one gave
    /// commands.
    pub fn is_answered_at(&self, grade: Grade) -> bool {
        let commands = self.accounts[self.best_command_grade() as usize].commands;
        self.accounts[grade as usize..].iter().any(|account| account.endings >= commands)
    }

    /// The agent's word does not settle a command that another party saw start.
    pub fn is_answered(&self) -> bool {
        match self.best_command_grade() {
            Grade::Attested => self.is_answered_at(Grade::Attested),
            _ => self.is_answered_at(Grade::Imported),
        }
    }

    /// Whether all that each command did was observed, on no worse word than that it ran.
    pub fn is_observed_in_full(&self) -> bool {
        let accounts = &self.accounts[self.best_command_grade() as usize..];
        let observed = accounts.iter().map(|account| account.observed_in_full).max();
        !self.has_blind_spot && observed >= Some(accounts[0].commands.max(1))
    }

    /// The most that any grade's results add up to.
    pub fn cost(&self) -> u64 {
        self.accounts.iter().map(|account| account.cost).max().unwrap_or(0)
    }

    /// Whether one of this action's touches took effect. A dry run's never do.
    pub fn carried_out(&self, touch: Manner) -> bool {
        match touch.condition() {
            Condition::AsAction | Condition::Perhaps => {
                self.status() == Status::Succeeded
                    && !self.was_dry_run()
                    && !self.is_replaced(touch)
                    && !self.deciding_account().nonzero_exit
            }
            Condition::Done => true,
            Condition::Tried => false,
        }
    }

    /// Whether it ran, and nothing says if one of its touches took effect.
    pub fn leaves_open(&self, touch: Manner) -> bool {
        matches!(touch.condition(), Condition::AsAction | Condition::Perhaps)
            && self.status() == Status::Unknown
            && self.has_really_run()
            && !self.is_replaced(touch)
    }

    /// Says what came of one of this action's touches. Every answer takes its effects from here.
    pub fn effect(&self, touch: Manner) -> Effect {
        if touch.basis() == Basis::Declared {
            return Effect::Planned;
        }
        match (touch.condition(), self.status()) {
            (Condition::Done, _) => Effect::Touched,
            (Condition::Tried, _) if touch.has_failed() => Effect::Maybe,
            (Condition::Tried, _) => Effect::Tried,
            _ if self.was_dry_run() || self.is_replaced(touch) => Effect::Tried,
            (_, Status::Succeeded) if self.deciding_account().nonzero_exit => Effect::Maybe,
            (_, Status::Failed)
                if self.deciding_account().not_started && !self.has_really_run() =>
            {
                Effect::Tried
            }
            (Condition::AsAction, Status::Succeeded) => Effect::Touched,
            (Condition::Perhaps, Status::Succeeded) => Effect::Maybe,
            (_, Status::Failed) if touch.is_all_or_nothing() => Effect::Tried,
            // A command that failed, was killed or timed out may have done part of its work.
            (_, Status::Failed) => Effect::Maybe,
            // One command was refused, but another ran, or a better-graded party saw it start.
            (_, Status::Denied) if self.has_really_run() => Effect::Maybe,
            (_, Status::Denied) => Effect::Tried,
            (_, Status::Unknown) => Effect::Unknown,
        }
    }

    /// Says how well the records support a touch that a record of the grade `named_by` names.
    pub fn support(&self, touch: Manner, named_by: Grade) -> Support {
        let settled_by = match touch.condition() {
            Condition::AsAction | Condition::Perhaps => self.deciding_grade(),
            Condition::Done | Condition::Tried => None,
        };
        Support {
            succeeded: self.carried_out(touch),
            is_certain: touch.condition() != Condition::Perhaps,
            grade: settled_by.map_or(named_by, |grade| grade.min(named_by)),
        }
    }
}

/// How well the records support a touch. Of several, the greatest is the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Support {
    pub succeeded: bool,
    /// False if a script can succeed without the part that names the touch.
    pub is_certain: bool,
    /// The weaker of two grades: of the record that names it, and of the result that settles it.
    pub grade: Grade,
}

impl Support {
    pub const NONE: Self = Self { succeeded: false, is_certain: false, grade: Grade::Imported };
}
