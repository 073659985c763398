//! One row of DWARF's call frame information: how to get a caller's registers from its callee's.

use gimli::{
    CfaRule, Encoding, EvaluationResult, Expression, Location, Register, RegisterRule,
    UnwindExpression, Value,
};

use super::registers::{Ending, Registers, Stack};
use crate::symbols::elf::Bytes;

/// No compiler's expression takes more steps, and a damaged one may loop.
const MOST_STEPS: u32 = 1000;

/// How to find the caller of one instruction.
#[derive(Clone, Debug)]
pub struct Rule {
    /// Gives the canonical frame address, which is the caller's stack pointer.
    pub(super) cfa: CfaRule<usize>,
    pub(super) registers: Vec<(Register, RegisterRule<usize>)>,
    pub(super) return_address: Register,
    /// The caller was interrupted by a signal, and made no call.
    pub(super) is_signal: bool,
    /// What expressions refer to.
    pub(super) section: Bytes,
    pub(super) encoding: Encoding,
}

impl Rule {
    fn of(&self, register: u16) -> Option<&RegisterRule<usize>> {
        self.registers.iter().find(|(own, _)| own.0 == register).map(|(_, rule)| rule)
    }

    /// The caller's registers, or `None` if this is the outermost function of its thread.
    ///
    /// An arm64 frame may keep its frame pointer anywhere, so after a step by that the callee's stack
    /// pointer `is_rough`.
    pub(super) fn apply(
        &self,
        callee: &Registers,
        stack: &Stack,
        is_rough: bool,
    ) -> Result<Option<Registers>, Ending> {
        let of_address = self.of(self.return_address.0);
        if of_address == Some(&RegisterRule::Undefined) {
            return Ok(None);
        }
        let cfa = match (&self.cfa, self.of(callee.pointers().1)) {
            (_, Some(RegisterRule::Offset(saved_at))) if is_rough => {
                callee.fp().wrapping_sub(*saved_at as u64)
            }
            (CfaRule::RegisterAndOffset { register, offset }, _) => {
                callee.get(register.0).ok_or(Ending::NoWayOn)?.wrapping_add(*offset as u64)
            }
            (CfaRule::Expression(expression), _) => {
                self.evaluate(expression, None, callee, stack)?
            }
        };
        let restore = |register: Register, rule: Option<&RegisterRule<usize>>| {
            let known = |register: Register| callee.get(register.0).ok_or(Ending::NoWayOn);
            // A slot below the stack pointer has been popped, which tables often do not mention.
            let saved = |at| if at < stack.start { known(register) } else { stack.read(at) };
            match rule {
                None | Some(RegisterRule::SameValue) => known(register),
                Some(RegisterRule::Offset(offset)) => saved(cfa.wrapping_add(*offset as u64)),
                Some(RegisterRule::ValOffset(offset)) => Ok(cfa.wrapping_add(*offset as u64)),
                Some(RegisterRule::Register(other)) => known(*other),
                Some(RegisterRule::Expression(expression)) => {
                    saved(self.evaluate(expression, Some(cfa), callee, stack)?)
                }
                Some(RegisterRule::ValExpression(expression)) => {
                    self.evaluate(expression, Some(cfa), callee, stack)
                }
                Some(_) => Err(Ending::NoWayOn),
            }
        };
        let mut caller = callee.clone().returned(restore(self.return_address, of_address)?, cfa);
        for (register, rule) in &self.registers {
            caller.set(register.0, restore(*register, Some(rule)).ok());
        }
        Ok(Some(caller))
    }

    fn evaluate(
        &self,
        &UnwindExpression { offset, length }: &UnwindExpression<usize>,
        cfa: Option<u64>,
        registers: &Registers,
        stack: &Stack,
    ) -> Result<u64, Ending> {
        let expression = Expression(self.section.range(offset..offset + length));
        let mut evaluation = expression.evaluation(self.encoding);
        evaluation.set_max_iterations(MOST_STEPS);
        cfa.into_iter().for_each(|cfa| evaluation.set_initial_value(cfa));
        let mut step = evaluation.evaluate();
        loop {
            step = match step {
                Ok(EvaluationResult::Complete) => break,
                Ok(EvaluationResult::RequiresRegister { register, .. }) => {
                    let value = registers.get(register.0).ok_or(Ending::NoWayOn)?;
                    evaluation.resume_with_register(Value::Generic(value))
                }
                Ok(EvaluationResult::RequiresMemory { address, size, .. }) => {
                    let mask = !u64::MAX.unbounded_shl(8 * u32::from(size));
                    evaluation.resume_with_memory(Value::Generic(stack.read(address)? & mask))
                }
                _ => return Err(Ending::NoWayOn),
            };
        }
        match evaluation.as_result().last().map(|piece| &piece.location) {
            Some(&Location::Address { address }) => Ok(address),
            _ => Err(Ending::NoWayOn),
        }
    }
}
