//! The advice that names this program's flags. Libraries give only a [`Reason`].

use crate::{Error, Reason};

/// What the user of the command can do about an error.
pub(super) fn next_step(error: &Error) -> Option<&str> {
    error.reason().and_then(hint).or(error.next_step())
}

fn hint(reason: Reason) -> Option<&'static str> {
    Some(match reason {
        Reason::NoLedger => {
            "start one with `deedbook import PATH`, or an empty one with `deedbook init`, or name another folder with --dir"
        }
        Reason::NothingToRead => {
            "start one with `deedbook import PATH` or `deedbook init`, name another folder with --dir, or read an exported bundle with --bundle FILE"
        }
        Reason::FolderIsAFile => "name an exported bundle with --bundle FILE",
        Reason::NoHomeFolder => "name a folder with --dir",
        Reason::NeedsLedger => "leave out --bundle",
        Reason::NeedsFolder => "run it on the server's machine, with --dir",
        Reason::NeedsKey => "name one with --key FILE, or name the ledger's folder with --dir",
        Reason::NeedsIndependentKey => {
            "close it with --key and an independent approver's or monitor's key"
        }
        Reason::NeedsOutsideKeys => {
            "get the output of `deedbook trust` from the ledger's owner, and give it to `verify --trust`"
        }
        Reason::OutputExists => "name another with --out, or replace it with --force",
        Reason::AmbiguousRun => "add --agent",
        Reason::ErasureHeld => {
            "`deedbook hold release NAME` lifts a hold, and --skip-held erases the rest"
        }
        Reason::ErasureNeedsReason => "state why it must go sooner, with --reason TEXT",
        Reason::NoAdminKey => "name one with --key FILE",
        Reason::NeedsPassphrase => "name the file that holds the right one with --passphrase-file",
        Reason::NoPlaceForPassphrase => {
            "name a passphrase with --passphrase-file, or leave the keys out with --without-keys"
        }
        Reason::FolderAlreadyServed => "stop it, or serve another folder with --dir",
        Reason::NotAKeyFile => "make one with `deedbook key new NAME --role ROLE --out FILE`",
        Reason::NeedsImporterKey => {
            "make one with `deedbook key new NAME --role importer --out FILE`, and give it as --key; `deedbook deliver --key FILE` sends the events that hooks have spooled"
        }
        Reason::NeedsReadToken => "make one with `deedbook token new NAME`, and give it as --token",
        Reason::UnknownAuthority => {
            "name the authority that signed the server's certificate with --ca"
        }
        Reason::MayNeedClientCertificate => {
            "if the server demands a client certificate, give --client-cert and --client-key"
        }
        Reason::ExposedWithoutTls => {
            "give --tls-cert and --tls-key, or --insecure if the network is protected otherwise"
        }
        Reason::CannotListen => "choose another with --listen",
        Reason::AmbiguousAction => "give a whole reference, or add --agent or --run",
        Reason::NotABundle => {
            "`deedbook export --format bundle` makes one; check other exports with `verify --export`"
        }
        Reason::NoManifest => {
            "put its manifest beside it, or name that with --manifest; check a bundle with --bundle"
        }
        Reason::NeedsOlderCheckpoint => "give the older one to --checkpoint",
        Reason::ErasureUnfinished => {
            "let `deedbook erase --resume` finish, once any cause is mended, and try again"
        }
        Reason::NoAgentSettings => "name a file with --settings",
        Reason::WaitTooLong => "use --wait 4m",
        Reason::NeedsClassAndEnvironment => "state both, with --class and --environment",
        Reason::NeedsAgent => "name the agent with --agent, or let it propose the action first",
        Reason::BadRecordLine => "nothing was recorded; `deedbook record --help` shows the input",
        _ => return None,
    })
}
