//! Looking up a user, and starting a command as that user.

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::thread::{CapabilitySet, CapabilitySets};

/// This is the kernel's `NGROUPS_MAX`.
const MAX_GROUPS: usize = 65_536;

#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    groups: Vec<u32>,
    /// The name and the home folder, if the user was looked up.
    account: Option<(OsString, OsString)>,
}

impl User {
    /// Parses `NAME`, `UID` or `UID:GID[,GID]...`. The last form needs no user database. No other
    /// thread may be using that database.
    pub fn parse(text: &str) -> Result<Self, String> {
        const FORMS: &str = "expected a user's name or id, or ids as UID:GID[,GID]...";
        // To the kernel, an id of -1 means "no change".
        let id = |text: &str| text.parse().ok().filter(|&id: &u32| id != u32::MAX);
        let Some((uid, gids)) = text.split_once(':') else {
            let name = CString::new(text).map_err(|_| FORMS)?;
            return Self::look_up(&name, id(text)).ok_or_else(|| format!("no such user; {FORMS}"));
        };
        let groups: Vec<u32> = gids.split(',').map(id).collect::<Option<_>>().ok_or(FORMS)?;
        Ok(User { uid: id(uid).ok_or(FORMS)?, gid: groups[0], groups, account: None })
    }

    fn look_up(name: &CStr, uid: Option<u32>) -> Option<Self> {
        // SAFETY: the entry and its strings are valid until the next lookup, and are copied here.
        let (uid, gid, name, home) = unsafe {
            let entry = uid.map_or_else(|| libc::getpwnam(name.as_ptr()), |id| libc::getpwuid(id));
            let copy = |text: *const c_char| CStr::from_ptr(text).to_owned();
            let entry = entry.as_ref()?;
            (entry.pw_uid, entry.pw_gid, copy(entry.pw_name), copy(entry.pw_dir))
        };
        let (mut groups, mut count) = (vec![0; MAX_GROUPS], MAX_GROUPS as c_int);
        // SAFETY: `groups` has room for `count` ids.
        let listed =
            unsafe { libc::getgrouplist(name.as_ptr(), gid, groups.as_mut_ptr(), &mut count) };
        let groups = groups.get(..count as usize).filter(|_| listed >= 0)?.to_vec();
        let [name, home] = [name, home].map(|text| OsStr::from_bytes(text.as_bytes()).to_owned());
        Some(User { uid, gid, groups, account: Some((name, home)) })
    }

    /// Makes the command give up the recorder's user, groups and capabilities for good.
    pub fn apply_to(&self, command: &mut Command) {
        if let Some((name, home)) = &self.account {
            command.env("USER", name).env("LOGNAME", name).env("HOME", home);
        }
        let User { uid, gid, groups, .. } = self.clone();
        let switch = move || {
            // SAFETY: the pointer is to `groups.len()` ids. The user is changed last, because the
            // other two calls need root.
            let has_failed = unsafe {
                libc::setgroups(groups.len(), groups.as_ptr()) != 0
                    || libc::setresgid(gid, gid, gid) != 0
                    || libc::setresuid(uid, uid, uid) != 0
            };
            if has_failed {
                return Err(io::Error::last_os_error());
            }
            // Changing the user leaves the inheritable capabilities, and under some secure bits all
            // of them. Clearing these three sets also clears the ambient set.
            let none = CapabilitySet::empty();
            let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
            Ok(rustix::thread::set_capabilities(None, sets)?)
        };
        // SAFETY: `switch` only makes system calls, in a child that has one thread.
        unsafe { command.pre_exec(switch) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_need_no_user_database() {
        let user = User::parse("4321:100,44,109").unwrap();
        assert_eq!(user, User { uid: 4321, gid: 100, groups: vec![100, 44, 109], account: None });
        for bad in ["", ":", "1:", ":1", "1:2,", "4294967295:1", "1:4294967295", "root:0", "-1"] {
            assert!(User::parse(bad).is_err(), "{bad}");
        }
    }
}
