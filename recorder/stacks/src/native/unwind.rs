//! Walks a copy of a thread's stack, from the sampled registers to the outermost frame.
//!
//! Compilers emit call frame information (CFI) for exception handling, even without debug info or
//! frame pointers, and framehop follows it. JIT output and some assembly have none. There the walk
//! has to guess, and it keeps a guess only if later frames confirm it:
//!
//! 1. An interrupted function may have no frame of its own yet. That is accepted if the CFI of its
//!    supposed callers then leads to the outermost frame.
//! 2. The code may keep frame pointers. That is accepted if they form a chain of return addresses.

use std::num::NonZeroU64;
use std::rc::Rc;

use framehop::{FrameAddress, Unwinder as _};
use tachograph_schema::stacks::MAX_STACK_DEPTH;

use super::address_space::{AddressSpace, Code};
use super::locations::{CallerRule, Function, Location, Locations};
use crate::arch::{self, Registers};

/// This leaves room for the frames that mark kernel time and truncation.
const MAX_FRAMES: usize = MAX_STACK_DEPTH - 2;
/// One frame pointer that leads to a return address can be chance.
const MIN_FRAME_POINTER_LINKS: usize = 2;
/// How often a chain of frame pointers tries to hand back to CFI. This keeps a walk linear.
const MAX_CFI_RETRIES: usize = 8;

/// A frame is a location in a module, or `None` in anonymous memory.
pub type UnwoundFrame = Option<Rc<Location>>;

#[derive(Default)]
pub struct StackUnwinder {
    pub locations: Locations,
    rules: arch::RuleCache,
    /// The frames of the last sample, from the innermost to the outermost.
    pub frames: Vec<UnwoundFrame>,
}

/// The state of a thread in one frame.
#[derive(Clone, Copy)]
struct Cursor {
    registers: Registers,
    /// Whether a sample or a signal stopped this frame. Otherwise `pc` is a return address.
    is_interrupted: bool,
}

impl Cursor {
    fn returning_to(registers: Registers) -> Self {
        let pc = registers.pc & arch::CODE_ADDRESS_MASK;
        Cursor { registers: Registers { pc, ..registers }, is_interrupted: false }
    }

    /// A return address may lie after the end of the function that made the call.
    fn instruction(self) -> u64 {
        self.registers.pc.wrapping_sub(u64::from(!self.is_interrupted))
    }
}

/// Why a walk by CFI has stopped.
enum Stop {
    Outermost,
    /// The stack is deeper than its copy, or a return address leads nowhere.
    Lost,
    /// No CFI applies to the last frame, whose state this is.
    NoRule(Cursor),
}

#[derive(Clone, Copy)]
struct StackCopy<'a> {
    start: u64,
    bytes: &'a [u8],
}

impl StackCopy<'_> {
    fn read(self, base: u64, offset: u64) -> Option<u64> {
        let at = usize::try_from(base.checked_add(offset)?.checked_sub(self.start)?).ok()?;
        self.bytes.get(at..)?.first_chunk().copied().map(u64::from_ne_bytes)
    }
}

impl StackUnwinder {
    /// Replaces the frames with the one at `pc`, or with none if no code is mapped there.
    pub fn resolve_leaf(&mut self, space: &AddressSpace, pc: u64) {
        self.frames.clear();
        self.push(space, pc);
    }

    /// Replaces the frames with those of a sample. Returns whether they reach the outermost one.
    pub fn unwind(&mut self, space: &AddressSpace, registers: Registers, bytes: &[u8]) -> bool {
        self.frames.clear();
        let stack = StackCopy { start: registers.sp, bytes };
        let is_complete =
            match self.follow_cfi(space, stack, Cursor { registers, is_interrupted: true }) {
                Stop::Outermost => true,
                Stop::Lost => false,
                Stop::NoRule(cursor) => {
                    self.assume_no_frame(space, stack, cursor)
                        || self.follow_frame_pointers(space, stack, cursor)
                }
            };
        // The C library's start-up code may lack CFI, and the environment may not fit in the copy.
        is_complete || self.frames.iter().flatten().any(|location| location.is_in_main())
    }

    /// Adds the frame at an address. Returns false if there is no code, or no room.
    fn push(&mut self, space: &AddressSpace, address: u64) -> bool {
        let Some(code) = space.find(address).filter(|_| self.frames.len() < MAX_FRAMES) else {
            return false;
        };
        self.frames.push(match code {
            Code::InModule { module, file_offset } => {
                Some(self.locations.resolve(module, file_offset))
            }
            Code::Anonymous => None,
        });
        true
    }

    /// Adds the cursor's frame and its callers.
    fn follow_cfi(&mut self, space: &AddressSpace, stack: StackCopy, mut cursor: Cursor) -> Stop {
        while self.push(space, cursor.instruction()) {
            let Some(Some(location)) = self.frames.last() else { return Stop::NoRule(cursor) };
            let caller = match &location.caller {
                CallerRule::Cfi(function) => {
                    step_by_cfi(function, location.address, cursor, stack, &mut self.rules)
                }
                CallerRule::SignalFrame => step_out_of_signal(cursor, stack).ok_or(Stop::Lost),
                CallerRule::EntryPoint => Err(Stop::Outermost),
                CallerRule::Unknown => Err(Stop::NoRule(cursor)),
            };
            match caller {
                Ok(caller) => cursor = caller,
                Err(stop) => return stop,
            }
        }
        Stop::Lost
    }

    /// Adds the cursor's frame and its callers only if CFI leads from it to the outermost frame.
    fn confirm_by_cfi(&mut self, space: &AddressSpace, stack: StackCopy, guess: Cursor) -> bool {
        let known = self.frames.len();
        let is_confirmed = matches!(self.follow_cfi(space, stack, guess), Stop::Outermost);
        if !is_confirmed {
            self.frames.truncate(known);
        }
        is_confirmed
    }

    fn assume_no_frame(&mut self, space: &AddressSpace, stack: StackCopy, cursor: Cursor) -> bool {
        let registers = cursor.registers;
        let caller = if arch::CALL_PUSHES_RETURN_ADDRESS {
            let sp = registers.sp.wrapping_add(8);
            stack.read(registers.sp, 0).map(|pc| Registers { pc, sp, ..registers })
        } else {
            Some(Registers { pc: registers.lr, ..registers })
        };
        cursor.is_interrupted
            && caller.is_some_and(|it| self.confirm_by_cfi(space, stack, Cursor::returning_to(it)))
    }

    /// Adds the callers of the cursor's frame. Returns whether they reach the outermost one.
    fn follow_frame_pointers(
        &mut self,
        space: &AddressSpace,
        stack: StackCopy,
        mut cursor: Cursor,
    ) -> bool {
        let known = self.frames.len();
        // On arm64 a frame pointer does not tell the caller's stack pointer, which CFI needs.
        let mut retries = if arch::CALL_PUSHES_RETURN_ADDRESS { MAX_CFI_RETRIES } else { 0 };
        while let Some(caller) = step_by_frame_pointer(cursor, stack) {
            let has_file = matches!(space.find(caller.instruction()), Some(Code::InModule { .. }));
            if has_file && retries > 0 {
                retries -= 1;
                if self.confirm_by_cfi(space, stack, caller) {
                    return true;
                }
            }
            if !self.push(space, caller.instruction()) {
                break;
            }
            cursor = caller;
        }
        if self.frames.len() < known + MIN_FRAME_POINTER_LINKS {
            self.frames.truncate(known);
            return false;
        }
        // The outermost frame clears the frame pointer.
        cursor.registers.fp == 0
    }
}

fn step_by_cfi(
    function: &Function,
    address: u64,
    cursor: Cursor,
    stack: StackCopy,
    rules: &mut arch::RuleCache,
) -> Result<Cursor, Stop> {
    let address = match NonZeroU64::new(address.wrapping_add(1)) {
        Some(return_address) if !cursor.is_interrupted => {
            FrameAddress::ReturnAddress(return_address)
        }
        _ => FrameAddress::InstructionPointer(address),
    };
    let mut registers = arch::to_framehop(cursor.registers);
    let mut has_read_stack = false;
    let mut read_stack = |address| {
        has_read_stack = true;
        stack.read(address, 0).ok_or(())
    };
    match function.unwinder.unwind_frame(address, &mut registers, rules, &mut read_stack) {
        Ok(Some(pc)) => Ok(Cursor::returning_to(arch::from_framehop(pc, &registers))),
        // framehop also stops at a zero on the stack, which proves nothing.
        Ok(None) if !has_read_stack => Err(Stop::Outermost),
        Err(framehop::Error::CouldNotReadStack(_)) => Err(Stop::Lost),
        Ok(None) | Err(_) => Err(Stop::NoRule(cursor)),
    }
}

/// A frame pointer points at the caller's frame pointer, which the return address follows.
fn step_by_frame_pointer(cursor: Cursor, stack: StackCopy) -> Option<Cursor> {
    let Registers { sp, fp, .. } = cursor.registers;
    let (caller_fp, pc) = (stack.read(fp, 0)?, stack.read(fp, 8)?);
    let caller = Registers { pc, sp: fp.checked_add(16)?, fp: caller_fp, lr: pc };
    (fp >= sp).then_some(Cursor::returning_to(caller))
}

fn step_out_of_signal(cursor: Cursor, stack: StackCopy) -> Option<Cursor> {
    let saved = |offset| stack.read(cursor.registers.sp, offset);
    let Registers { pc, sp, fp, lr } = arch::SIGNAL_FRAME;
    let registers = Registers { pc: saved(pc)?, sp: saved(sp)?, fp: saved(fp)?, lr: saved(lr)? };
    Some(Cursor { registers, is_interrupted: true })
}
