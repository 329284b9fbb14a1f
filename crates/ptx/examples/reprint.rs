//! Parses and verifies a PTX file and prints it back: `reprint FILE [--normalise]`.

use reconverge_ptx::{normalise, parse, passes, verify};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: reprint FILE [--normalise]")?;
    let mut module = parse(&std::fs::read_to_string(&path)?, &path)?;
    verify(&module)?;
    if std::env::args().any(|argument| argument == "--normalise") {
        passes::settle_contraction(&mut module);
        for kernel in module.kernels().map(|kernel| kernel.name.clone()).collect::<Vec<_>>() {
            normalise(&mut module, &kernel);
        }
        verify(&module)?;
    }
    print!("{}", module.without_lines());
    Ok(())
}
