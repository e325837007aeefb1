//! The `crosswire` command.

fn main() {
    std::process::exit(crosswire::main(std::env::args_os().skip(1)));
}
