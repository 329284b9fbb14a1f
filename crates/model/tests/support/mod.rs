//! Builds small plans for the tests, benchmarks and examples.

#![allow(dead_code, reason = "each test uses a part")]

pub mod yardstick;

use reconverge_model::Model;
use reconverge_plan::{
    Arg, Array, Arrays, Backend, Buffer, Compare, Element, Expr, Launch, Machine, Number, Plan, Role, Run, RunError,
    Schedule,
};

/// A plan and its inputs.
#[derive(Clone)]
pub struct Job {
    pub plan: Plan,
    pub inputs: Arrays,
}

/// The slice that the tests run on.
pub fn model() -> Model {
    Model::new(Machine::h100().with_sms(2))
}

pub fn f32_arg(value: f32) -> Arg {
    Arg::Scalar { element: Element::F32, value: Expr::Number(Number::Float(value.into())) }
}

impl Job {
    /// A plan with no buffers and no steps yet.
    pub fn new(ptx: &str, kernel: &str) -> Job {
        let mut module = reconverge_ptx::parse(ptx, "test.ptx").unwrap_or_else(|error| panic!("{error}\n{ptx}"));
        reconverge_ptx::verify(&module).unwrap_or_else(|error| panic!("{error}\n{ptx}"));
        reconverge_ptx::passes::settle_contraction(&mut module);
        let (params, buffers, setup, steps) = Default::default();
        Job { plan: Plan { module, kernel: kernel.into(), params, buffers, setup, steps }, inputs: Arrays::new() }
    }

    fn buffer(&mut self, name: &str, element: Element, len: usize, role: Role) -> Arg {
        let len = Expr::from(len as u64);
        self.plan.buffers.push(Buffer {
            name: name.into(),
            element,
            len,
            role,
            compare: Compare::Exact,
            variable: None,
        });
        Arg::Buffer(name.into())
    }

    pub fn input(&mut self, name: &str, contents: impl Into<Array>) -> Arg {
        let contents = contents.into();
        let arg = self.buffer(name, contents.element(), contents.len(), Role::Input);
        self.inputs.insert(name.into(), contents);
        arg
    }

    pub fn output(&mut self, name: &str, words: usize) -> Arg {
        self.buffer(name, Element::U32, words, Role::Output)
    }

    /// Adds a launch, and gives it for further changes.
    pub fn launch(&mut self, kernel: &str, blocks: impl Into<Expr>, threads: u32, args: Vec<Arg>) -> &mut Launch {
        self.plan.steps.push(Launch::linear(kernel, blocks, threads, args).into());
        let Some(reconverge_plan::Step::Launch(launch)) = self.plan.steps.last_mut() else { unreachable!() };
        launch
    }

    pub fn try_on(&self, backend: &dyn Backend) -> Result<Run, RunError> {
        backend.run(&self.plan, &self.inputs, Schedule::Usual)
    }

    pub fn run(&self) -> Run {
        self.try_on(&model()).unwrap_or_else(|error| panic!("{error}"))
    }
}
