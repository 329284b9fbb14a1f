//! The names that one pair of braces declares.

use crate::ir::{BlockId, Body, Name, Operand, Reg, Type};
use std::collections::HashMap;

#[derive(Default)]
pub(crate) struct Scope {
    /// Registers, vector registers and variables.
    pub(crate) values: HashMap<Name, Operand>,
    /// `%r<9>`: the prefix, type and count. A member gets a register when it is first named.
    pub(super) families: HashMap<Name, (Type, u64)>,
    pub(super) labels: HashMap<Name, BlockId>,
    /// The labels of `.branchtargets` directives.
    pub(super) tables: HashMap<Name, Vec<BlockId>>,
}

impl Scope {
    pub(super) fn value(&mut self, name: &str, body: &mut Body) -> Option<Operand> {
        if let Some(value) = self.values.get(name) {
            return Some(value.clone());
        }
        let digits = name.len() - name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        let ty = (1..=digits.min(20)).find_map(|digits| {
            let (prefix, number) = name.split_at(name.len() - digits);
            let &(ty, count) = self.families.get(prefix)?;
            (number.parse::<u64>().ok()? < count).then_some(ty)
        })?;
        let reg: Reg = body.new_reg(ty);
        self.values.insert(name.into(), reg.into());
        Some(reg.into())
    }
}
