//! Keeping a family's jobs in step with what its searches find.

use super::family::{Found, NONE_HERE};
use super::job::{Job, Work};
use crate::sources::sensor::{Sensor, SensorFile};

/// Takes in what the search at `index` found, and says whether the family is missed.
pub fn adopt(jobs: &mut Vec<Job>, index: usize, found: Found, now_us: i64) -> bool {
    let (rank, group) = (jobs[index].rank, jobs[index].group);
    let reason = found.as_ref().err().copied().unwrap_or(NONE_HERE);
    for sensor in found.unwrap_or_default() {
        let members = jobs.iter_mut().filter(|job| job.rank == rank);
        if let Some(new) = place(sensor, members, now_us) {
            jobs.push(Job::read(rank, group, new));
        }
    }
    // A sensor that has vanished speaks for itself.
    let has_members = jobs.iter().any(|job| job.rank == rank && job.is_sensor());
    let Work::Search(family, health) = &mut jobs[index].work else { return false };
    if has_members {
        health.recover();
    } else {
        health.fail(now_us, || reason.to_owned());
    }
    family.expected && !has_members
}

/// A device that comes back can have another number, and leave its own to another device.
/// So a sensor follows its name, not its path. Gives `found` back if its name is new.
fn place<'a>(
    found: Sensor,
    members: impl Iterator<Item = &'a mut Job>,
    now_us: i64,
) -> Option<Sensor> {
    let mut namesake = None;
    for job in members {
        let Work::Read(known) = &mut job.work else { continue };
        if known.health.source() == found.health.source() {
            namesake = Some(job);
        } else if known.file.is_same(&found.file) {
            known.file = SensorFile::default();
            known.health.fail(now_us, || "its device is gone".into());
        }
    }
    let Some(job) = namesake else { return Some(found) };
    let Work::Read(known) = &mut job.work else { return None };
    let file = known.update_from(found);
    if job.started_us.is_none() && !known.file.is_same(&file) {
        known.file = file;
        job.due_us = now_us;
    }
    None
}
