//! Backups, restores and reconciliations, through the real binary.

mod backups;
mod reconciling;

use crate::support::home::Home;

const PASSPHRASE: &str = ".config/deedbook/backup.passphrase";

fn lose_the_ledger(home: &Home) {
    std::fs::remove_dir_all(home.path("ledger")).unwrap();
}
