//! Calls. Arguments and results pass through local memory.

use super::builder::{Builder, Lowered};
use super::draft::{Value, Word};
use super::memory::Location;
use crate::exec::runtime;
use crate::program::{CallSite, End, Span};
use reconverge_ptx::{Inst, Operand, Space, Type, demangle};

impl Builder<'_> {
    pub(super) fn call(&mut self, inst: &Inst) -> Lowered {
        let call = inst.call().ok_or("it names no function")?;
        let callee = call.callee.symbol().and_then(|name| self.setting.module.function(name));
        self.allow(&["uni"]);
        (self.site.space, self.site.counted) = (Some(Space::Param), false);

        let mut arguments = Vec::new();
        for (at, argument) in call.arguments.iter().enumerate() {
            let (span, is_variable) = self.span(argument);
            if !is_variable {
                let declared = callee.and_then(|callee| callee.params.get(at)).map(|parameter| parameter.ty);
                let value = self.value(argument, declared.unwrap_or(Type::B64))?;
                let location = self.location_of(span);
                self.store_words(location, &[value.low, value.high], 8)?;
            }
            arguments.push(span);
        }
        let results: Vec<(Span, bool)> = call.results.iter().map(|result| self.span(result)).collect();
        let spans = results.iter().map(|&(span, _)| span).collect();
        match callee.filter(|callee| callee.body.is_none()) {
            Some(external) => self.call_runtime(&external.name, &arguments, results.first().map(|&(span, _)| span))?,
            None => {
                let address = self.value(call.callee, Type::B64)?;
                let site = CallSite { caller: self.site.routine, arguments, results: spans };
                self.end(End::Call(Box::new(site)), &[address.low, address.high]);
            }
        }
        for (result, (span, _)) in call.results.iter().zip(results).filter(|(_, (_, is_variable))| !is_variable) {
            let value = self.fetch(span)?;
            self.assign(result, value)?;
        }
        Ok(())
    }

    /// Where an argument or result lies, and whether that is a variable of its own.
    fn span(&mut self, operand: &Operand) -> (Span, bool) {
        let variable = operand.symbol().and_then(|name| self.frame.variables.get(name).copied());
        (variable.unwrap_or_else(|| self.frame.spill()), variable.is_some())
    }

    fn location_of(&mut self, span: Span) -> Location {
        Location(self.frame_address(4 * span.start), 0)
    }

    fn fetch(&mut self, span: Span) -> Lowered<Value> {
        let mut words = [Word::ZERO; 2];
        for (word, start) in words.iter_mut().zip(span.start..span.start + span.words) {
            let location = self.location_of(Span { start, words: 1 });
            *word = self.load_words(location, 4)?[0];
        }
        Ok(Value { low: words[0], high: words[1] })
    }

    fn call_runtime(&mut self, name: &str, arguments: &[Span], result: Option<Span>) -> Lowered {
        let mut words = Vec::new();
        for &span in arguments.iter().take(2) {
            let value = self.fetch(span)?;
            words.extend([value.low, value.high]);
        }
        let returned = match name {
            "vprintf" => self.effect(runtime::print(), &words, 0, 1),
            "__assertfail" => self.effect(runtime::assert_fail(), &words, 0, 0),
            _ => return Err(format!("`{}` is not in the module", demangle(name))),
        };
        let location = result.map(|span| self.location_of(span));
        location.map_or(Ok(()), |location| self.store_words(location, &returned, 4))
    }
}
