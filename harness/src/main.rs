//! The `crosswire` command.

fn main() {
    std::process::exit(crosswire::main());
}
