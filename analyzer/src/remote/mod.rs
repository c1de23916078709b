//! Recording on another machine, which needs only a POSIX shell and BusyBox.
//!
//! Everything goes through one shell, so the user logs in once. [`RemoteShell`] sends it commands,
//! which [`push`] files and [`install`] the recorder. The shell then becomes `tacho-record
//! --relay`, and a [`RelayConnection`] records any number of runs through that.

mod connection;
mod folders;
mod install;
mod push;
mod recorders;
mod shell;
mod transfer;

pub use self::connection::{CommandStdio, RelayConnection, RelayControl};
pub use self::install::install;
pub use self::push::{PushPlan, enter_folder, push};
pub use self::recorders::{Architecture, RecorderFiles};
pub use self::shell::{Disconnected, Login, RemoteShell};
pub use self::transfer::Copied;
