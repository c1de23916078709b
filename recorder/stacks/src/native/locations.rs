//! Resolves an address in a module to its function's name and its unwinding rule, and caches both.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use framehop::{ExplicitModuleSectionInfo, Unwinder as _};
use rustc_hash::{FxHashMap, FxHashSet};
use tachograph_schema::stacks::{self, Frame, FrameKind, StackBlockBuilder};

use super::modules::Module;
use crate::arch;
use crate::elf::{ElfImage, FunctionCfi};

/// The cache starts again when it has grown to about this size.
const MAX_CACHE_BYTES: usize = 3 << 20;
/// What a cached location and a cached function take, apart from names and CFI.
const LOCATION_BYTES: usize = 160;
const FUNCTION_BYTES: usize = 600;
/// Code without CFI that lies this close after a file's entry point is taken to be its `_start`.
const MAX_ENTRY_CODE_LEN: u64 = 96;

/// An instruction in a module.
pub struct Location {
    module: Rc<stacks::Module>,
    /// The ELF file's own address, or the offset in a file that cannot be read.
    pub address: u64,
    function_name: Option<Rc<[u8]>>,
    pub caller: CallerRule,
    /// The number of the last block that this was added to, and its index there.
    frame_in_block: Cell<Option<(u64, u32)>>,
}

/// How to find the frame that called a location.
pub enum CallerRule {
    Cfi(Rc<Function>),
    /// A signal handler returns here, and the interrupted registers are on the stack.
    SignalFrame,
    /// The program starts here.
    EntryPoint,
    Unknown,
}

pub struct Function {
    addresses: Range<u64>,
    is_signal_trampoline: bool,
    /// This knows only the one function, at the ELF file's own addresses.
    pub unwinder: arch::Unwinder,
}

impl Location {
    pub fn is_in_main(&self) -> bool {
        self.function_name.as_deref() == Some(b"main")
    }

    /// Returns the index of this location's frame in a block.
    pub fn add_to(&self, block: &mut StackBlockBuilder, block_number: u64) -> u32 {
        if let Some((number, frame)) = self.frame_in_block.get()
            && number == block_number
        {
            return frame;
        }
        let location = match (&self.function_name, &self.caller) {
            // With one address for a whole function, its samples add up even without a name.
            (None, CallerRule::Cfi(function)) => function.addresses.start,
            _ => self.address,
        };
        let module = block.module(&self.module.path, &self.module.build_id);
        let function = block.function(self.function_name.as_deref().unwrap_or_default());
        let frame = block.frame(Frame { kind: FrameKind::Native, module, function, location });
        self.frame_in_block.set(Some((block_number, frame)));
        frame
    }
}

/// A module whose functions cannot be named.
pub struct UnreadableModule {
    pub path: Box<[u8]>,
    pub cause: String,
}

#[derive(Default)]
pub struct Locations {
    /// The keys are a module's id and an offset in its file.
    by_offset: FxHashMap<(u64, u64), Rc<Location>>,
    /// The keys are a module's id and a function's first address.
    functions: BTreeMap<(u64, u64), Rc<Function>>,
    names: FxHashSet<Rc<[u8]>>,
    bytes: usize,
    /// The owner takes these after each sample.
    pub unreadable: Vec<UnreadableModule>,
}

impl Locations {
    pub fn resolve(&mut self, module: &Module, file_offset: u64) -> Rc<Location> {
        if let Some(location) = self.by_offset.get(&(module.id, file_offset)) {
            return Rc::clone(location);
        }
        if self.bytes > MAX_CACHE_BYTES {
            let unreadable = std::mem::take(&mut self.unreadable);
            *self = Locations { unreadable, ..Locations::default() };
        }
        let mut location = Location {
            module: Rc::clone(&module.name),
            address: file_offset,
            function_name: None,
            caller: CallerRule::Unknown,
            frame_in_block: Cell::new(None),
        };
        if let Err(cause) = self.read_details(module, file_offset, &mut location) {
            self.unreadable.push(UnreadableModule { path: module.name.path.clone(), cause });
        }
        let location = Rc::new(location);
        self.by_offset.insert((module.id, file_offset), Rc::clone(&location));
        self.bytes += LOCATION_BYTES;
        location
    }

    fn read_details(
        &mut self,
        module: &Module,
        file_offset: u64,
        location: &mut Location,
    ) -> Result<(), String> {
        let image = module.image()?;
        let Some(address) = image.address_of_offset(file_offset) else { return Ok(()) };
        location.address = address;
        if !module.has_same_contents() {
            return Err("it was overwritten while it was mapped".to_owned());
        }
        if arch::CAN_UNWIND {
            location.caller = self.caller_rule(module.id, image, address);
        }
        let name = image.function_name(address).map_err(|error| format!("{error:#}"))?;
        location.function_name = name.map(|name| self.intern(&name));
        Ok(())
    }

    fn caller_rule(&mut self, module_id: u64, image: &ElfImage, address: u64) -> CallerRule {
        match self.function(module_id, image, address) {
            Some(function) if function.is_signal_trampoline => CallerRule::SignalFrame,
            // A caller's address is one byte before the instruction that it returns to.
            _ if image.has_code_at(address.wrapping_add(1), arch::SIGNAL_RETURN_CODE) => {
                CallerRule::SignalFrame
            }
            Some(function) => CallerRule::Cfi(function),
            None if image.entry_point() != 0
                && address.wrapping_sub(image.entry_point()) < MAX_ENTRY_CODE_LEN =>
            {
                CallerRule::EntryPoint
            }
            None => CallerRule::Unknown,
        }
    }

    fn function(&mut self, module_id: u64, image: &ElfImage, address: u64) -> Option<Rc<Function>> {
        let below = self.functions.range((module_id, 0)..=(module_id, address)).next_back();
        if let Some((_, function)) = below.filter(|(_, it)| it.addresses.contains(&address)) {
            return Some(Rc::clone(function));
        }
        let cfi = image.function_cfi(address)?;
        self.bytes += FUNCTION_BYTES + cfi.section.len();
        let function = Rc::new(Function::new(cfi));
        self.functions.insert((module_id, function.addresses.start), Rc::clone(&function));
        Some(function)
    }

    fn intern(&mut self, name: &[u8]) -> Rc<[u8]> {
        self.names.get(name).cloned().unwrap_or_else(|| {
            let name = Rc::from(name);
            self.names.insert(Rc::clone(&name));
            self.bytes += name.len();
            name
        })
    }
}

impl Function {
    fn new(cfi: FunctionCfi) -> Self {
        let FunctionCfi { addresses, is_signal_trampoline, section, section_address } = cfi;
        let sections = ExplicitModuleSectionInfo {
            base_svma: addresses.start,
            eh_frame_svma: Some(
                section_address..section_address.wrapping_add(section.len() as u64),
            ),
            eh_frame: Some(section),
            ..ExplicitModuleSectionInfo::default()
        };
        let module =
            framehop::Module::new(String::new(), addresses.clone(), addresses.start, sections);
        let mut unwinder = arch::Unwinder::new();
        unwinder.add_module(module);
        Function { addresses, is_signal_trampoline, unwinder }
    }
}
