//! Turns the raw frames of segments into functions with readable names, in one table.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexSet;
use tachograph_schema::stacks::{self as stored, FrameKind, StackBlock};

use super::symbols::{SymbolFolder, SymbolTable};
use super::table::{Frame, Function, FunctionKind, StackId, StackTable};
use crate::format::demangle::{bounded, function_name};
use crate::format::source::file_name;
use crate::format::text::decode;

pub struct NameResolver<'a> {
    pub table: StackTable,
    folder: Option<&'a SymbolFolder>,
    /// The symbols for each build id that has been looked up in the folder.
    symbol_tables: HashMap<Box<[u8]>, Option<SymbolTable>>,
    /// Each segment repeats its symbols, and demangling them again would be slow.
    demangled: HashMap<Box<[u8]>, Arc<str>>,
    paths: IndexSet<Arc<str>>,
}

impl<'a> NameResolver<'a> {
    pub fn new(folder: Option<&'a SymbolFolder>) -> Self {
        let (table, symbol_tables, demangled, paths) = Default::default();
        NameResolver { table, folder, symbol_tables, demangled, paths }
    }

    pub fn for_block<'b>(&'b mut self, block: &'b StackBlock) -> BlockResolver<'a, 'b> {
        let (frames, stacks) = (vec![None; block.frames.len()], vec![None; block.stacks.len()]);
        BlockResolver { names: self, block, frames, stacks }
    }

    /// How many of the sampled binaries the folder had symbols for.
    pub fn matched_binaries(&self) -> usize {
        self.symbol_tables.values().flatten().count()
    }

    fn frame(&mut self, block: &StackBlock, frame: stored::Frame) -> Result<Frame> {
        let module = &block.modules[frame.module as usize];
        let symbol = &block.functions[frame.function as usize];
        let function = match frame.kind {
            FrameKind::Native => self.native_function(module, symbol, frame.location)?,
            FrameKind::Python => Function {
                name: bounded(&decode(symbol)).into(),
                module: self.path(module),
                kind: FunctionKind::Python,
            },
            FrameKind::Kernel => Function::kernel(),
            FrameKind::Unknown => Function::synthetic("[unknown]", FunctionKind::Unnamed),
            FrameKind::Truncated => Function::truncated(),
        };
        let line = u32::try_from(frame.location).ok();
        let line = line.filter(|&line| frame.kind == FrameKind::Python && line > 0);
        Ok(Frame { function: self.table.intern(function), line })
    }

    fn native_function(
        &mut self,
        module: &stored::Module,
        recorded_symbol: &[u8],
        address: u64,
    ) -> Result<Function> {
        let path = self.path(module);
        if let Some(folder) = self.folder
            && !self.symbol_tables.contains_key(&module.build_id)
        {
            self.symbol_tables.insert(module.build_id.clone(), folder.symbols(&module.build_id)?);
        }
        let from_folder = || self.symbol_tables.get(&module.build_id)?.as_ref()?.symbol_at(address);
        let Some(symbol) = Some(recorded_symbol).filter(|it| !it.is_empty()).or_else(from_folder)
        else {
            let name = format!("{}+{address:#x}", bounded(file_name(&path))).into();
            return Ok(Function { name, module: path, kind: FunctionKind::Unnamed });
        };
        if !self.demangled.contains_key(symbol) {
            self.demangled.insert(symbol.into(), function_name(symbol).into());
        }
        let name = Arc::clone(&self.demangled[symbol]);
        Ok(Function { name, module: path, kind: FunctionKind::Native })
    }

    fn path(&mut self, module: &stored::Module) -> Arc<str> {
        let (index, _) = self.paths.insert_full(decode(&module.path).into());
        Arc::clone(&self.paths[index])
    }
}

/// Resolves the stacks of one block, each of them only if and when it is needed.
pub struct BlockResolver<'a, 'b> {
    names: &'b mut NameResolver<'a>,
    block: &'b StackBlock,
    frames: Vec<Option<Frame>>,
    stacks: Vec<Option<StackId>>,
}

impl BlockResolver<'_, '_> {
    /// The decoder limits the depth of a stack, and so of this recursion.
    pub fn resolve(&mut self, stack: u32) -> Result<StackId> {
        if let Some(known) = self.stacks[stack as usize] {
            return Ok(known);
        }
        let stored::Stack { parent, frame } = self.block.stacks[stack as usize];
        let caller = parent.map(|parent| self.resolve(parent)).transpose()?;
        let frame = self.frame(frame as usize)?;
        Ok(*self.stacks[stack as usize].insert(self.names.table.push(caller, frame)))
    }

    fn frame(&mut self, index: usize) -> Result<Frame> {
        if let Some(known) = self.frames[index] {
            return Ok(known);
        }
        let frame = self.names.frame(self.block, self.block.frames[index])?;
        Ok(*self.frames[index].insert(frame))
    }
}
