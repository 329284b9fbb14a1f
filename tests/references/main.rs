//! Each built-in workload, run on the model, against a reference that is written in another way.

mod arrays;
mod games;
mod micro;
mod tables;
mod text;

use reconverge::plan::{Arrays, Backend, Machine, Params, Schedule};
use reconverge::workload::{Overrides, Size, Workload};

/// A workload's parameters, and its buffers before the set-up and after the steps.
struct Ran {
    params: Params,
    inputs: Arrays,
    outputs: Arrays,
}

/// Runs a built-in, or its variant as `name/variant`, with settings such as `n=100 skew=0`.
fn run(target: &str, settings: &str) -> Ran {
    let (name, variant) = target.rsplit_once('/').filter(|_| !target.ends_with(".toml")).unwrap_or((target, ""));
    let workload = Workload::load(name, None).unwrap();
    let setting = |text: &str| text.split_once('=').map(|(name, value)| (name.into(), value.parse().unwrap())).unwrap();
    let data = workload.data(Size::Model, &settings.split_whitespace().map(setting).collect::<Overrides>()).unwrap();
    let plan = match variant {
        "" => &workload.plan,
        _ => &workload.variants.iter().find(|(known, _)| known == variant).unwrap().1,
    };
    let model = reconverge::model::Model::new(Machine::h100().with_sms(2));
    let outputs = model.run(&data.bind(plan), &data.inputs, Schedule::Usual).unwrap().outputs;
    Ran { params: data.params, inputs: data.inputs, outputs }
}

impl Ran {
    fn after<T: bytemuck::Pod>(&self, buffer: &str) -> &[T] {
        self.outputs[buffer].as_slice()
    }

    fn before<T: bytemuck::Pod>(&self, buffer: &str) -> &[T] {
        self.inputs[buffer].as_slice()
    }

    fn number(&self, param: &str) -> f64 {
        self.params[param].as_f64()
    }

    fn count(&self, param: &str) -> usize {
        self.number(param) as usize
    }

    /// The parts of a buffer that `offsets` marks out.
    fn rows<T: bytemuck::Pod>(&self, buffer: &str) -> Vec<&[T]> {
        let all = self.after(buffer);
        self.after::<u32>("offsets").windows(2).map(|ends| &all[ends[0] as usize..ends[1] as usize]).collect()
    }
}

/// The generator that the kernels use.
fn xorshift(state: &mut u32) -> u32 {
    *state ^= *state << 13;
    *state ^= *state >> 17;
    *state ^= *state << 5;
    *state
}

/// Single precision against the reference's double.
fn assert_close(found: &[f32], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    for (at, (&found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (f64::from(found) - expected).abs() <= 1e-4 * (1.0 + expected.abs()),
            "at {at}: {found}, not {expected}"
        );
    }
}
