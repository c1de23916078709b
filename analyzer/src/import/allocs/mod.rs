//! Allocation profiles of CMSSW jobs: what each call of each module allocated, and when.

mod json;
mod measurement;
mod modules;
mod profile;
mod trace;
mod window;

pub use self::measurement::Field;
pub use self::modules::Ranking;
pub use self::profile::Profile;
pub use self::trace::write_trace;
