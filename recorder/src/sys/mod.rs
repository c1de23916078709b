//! The system calls that have no safe wrapper. All of the recorder's `unsafe` is in here.

#![allow(unsafe_code)]

pub mod children;
pub mod inherited;
pub mod signals;

/// The local time as `20260131-235959`, for the names of files.
pub fn timestamp() -> String {
    // SAFETY: zeros are a valid `tm`, and both pointers are to locals that outlive the calls.
    let time = unsafe {
        let mut time: libc::tm = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut time);
        time
    };
    let (year, month, day) = (time.tm_year + 1900, time.tm_mon + 1, time.tm_mday);
    format!("{year}{month:02}{day:02}-{:02}{:02}{:02}", time.tm_hour, time.tm_min, time.tm_sec)
}
