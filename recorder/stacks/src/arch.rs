//! What sampling and unwinding need to know about the processor that this build runs on.
//!
//! A bit of `SAMPLED_REGISTERS` is a register's number in the kernel's `asm/perf_regs.h`.

pub use self::host::*;

/// The registers that unwinding tracks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    /// The link register, which x86-64 lacks.
    pub lr: u64,
}

#[cfg(not(target_arch = "aarch64"))]
mod x86_64_unwinding {
    use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};

    use super::Registers;

    pub type Unwinder = UnwinderX86_64<Vec<u8>>;
    pub type RuleCache = CacheX86_64;

    /// A call pushes its return address, rather than leaving it in the link register.
    pub const CALL_PUSHES_RETURN_ADDRESS: bool = true;
    /// `mov $15, %rax; syscall`, which is `rt_sigreturn`.
    pub const SIGNAL_RETURN_CODE: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
    /// The offsets of the interrupted registers from the trampoline's stack pointer, where a
    /// `ucontext_t` has its `gregs` at byte 40.
    pub const SIGNAL_FRAME: Registers =
        Registers { pc: 40 + 16 * 8, sp: 40 + 15 * 8, fp: 40 + 10 * 8, lr: 0 };
    pub const CODE_ADDRESS_MASK: u64 = u64::MAX;

    pub fn to_framehop(registers: Registers) -> UnwindRegsX86_64 {
        UnwindRegsX86_64::new(registers.pc, registers.sp, registers.fp)
    }

    pub fn from_framehop(pc: u64, registers: &UnwindRegsX86_64) -> Registers {
        Registers { pc, sp: registers.sp(), fp: registers.bp(), lr: 0 }
    }
}

#[cfg(target_arch = "x86_64")]
mod host {
    use super::Registers;
    pub use super::x86_64_unwinding::*;

    pub const CAN_UNWIND: bool = true;
    pub const SAMPLED_REGISTERS: u64 = 1 << 6 | 1 << 7 | 1 << 8;

    pub fn registers([fp, sp, pc]: [u64; 3]) -> Registers {
        Registers { pc, sp, fp, lr: 0 }
    }
}

#[cfg(target_arch = "aarch64")]
mod host {
    use framehop::aarch64::{CacheAarch64, UnwindRegsAarch64, UnwinderAarch64};

    use super::Registers;

    pub type Unwinder = UnwinderAarch64<Vec<u8>>;
    pub type RuleCache = CacheAarch64;

    pub const CAN_UNWIND: bool = true;
    pub const SAMPLED_REGISTERS: u64 = 1 << 29 | 1 << 30 | 1 << 31 | 1 << 32;
    pub const CALL_PUSHES_RETURN_ADDRESS: bool = false;
    /// `mov x8, #139; svc #0`, which is `rt_sigreturn`.
    pub const SIGNAL_RETURN_CODE: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
    /// The offsets of the interrupted registers from the trampoline's stack pointer. A `siginfo_t`
    /// of 128 bytes comes first, and then a `ucontext_t` with x0 at byte 184.
    pub const SIGNAL_FRAME: Registers =
        Registers { pc: 312 + 32 * 8, sp: 312 + 31 * 8, fp: 312 + 29 * 8, lr: 312 + 30 * 8 };
    /// Pointer authentication puts a signature in the high bits of a return address.
    pub const CODE_ADDRESS_MASK: u64 = (1 << 48) - 1;

    pub fn registers([fp, lr, sp, pc]: [u64; 4]) -> Registers {
        Registers { pc, sp, fp, lr }
    }

    pub fn to_framehop(registers: Registers) -> UnwindRegsAarch64 {
        UnwindRegsAarch64::new(registers.lr, registers.sp, registers.fp)
    }

    pub fn from_framehop(pc: u64, registers: &UnwindRegsAarch64) -> Registers {
        Registers { pc, sp: registers.sp(), fp: registers.fp(), lr: registers.lr() }
    }
}

/// framehop supports no other processor, so only the program counter is sampled. The unwinder is
/// compiled against the definitions for x86-64, and never runs.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod host {
    use super::Registers;
    pub use super::x86_64_unwinding::*;

    pub const CAN_UNWIND: bool = false;
    pub const SAMPLED_REGISTERS: u64 = cfg_select! {
        target_arch = "arm" => 1 << 15,
        target_arch = "x86" => 1 << 8,
        // RISC-V and LoongArch number the program counter first.
        _ => 1 << 0,
    };

    pub fn registers([pc]: [u64; 1]) -> Registers {
        Registers { pc, ..Registers::default() }
    }
}
