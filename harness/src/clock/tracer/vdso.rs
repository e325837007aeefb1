//! Has a new program read the lab's time: maps the clock's file into it, and points its vDSO there.
//!
//! The vDSO is the code that the kernel gives every program for reading the time without a system call.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use nix::libc;
use object::{Object, ObjectSymbol};

use super::machine::{CALL_INSTRUCTION, Registers, TIME_FUNCTIONS, jump};
use super::tracee::{CALL_STOP, Tracee, wait};
use crate::clock::shared_memory::{FILE, FILE_SIZE};

/// How far apart the functions of the reading code lie.
const FUNCTION_SIZE: u64 = 128;

/// The first part of the clock's file.
pub fn reading_code() -> &'static [u8] {
    unsafe extern "C" {
        safe static crosswire_reading_code: [u8; 4 * FUNCTION_SIZE as usize];
    }
    &crosswire_reading_code
}

/// Where each of the time functions lies in the vDSO, which is the same for every program.
pub struct Vdso(Vec<u64>);

/// A thread that makes calls for the tracer.
struct Borrowed {
    thread: Tracee,
    /// Signals that came meanwhile.
    held_signals: Vec<i32>,
}

impl Vdso {
    pub fn of_this_machine() -> Result<Self> {
        // SAFETY: `getauxval` takes no pointers.
        let (start, mut image) = (unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) }, vec![0; 1 << 16]);
        File::open("/proc/self/mem")?.read_at(&mut image, start).context("this kernel has no vDSO")?;
        let image = object::File::parse(&*image).map_err(|error| anyhow::anyhow!("can't read the vDSO: {error}"))?;
        let place =
            |name| image.dynamic_symbols().find(|symbol| symbol.name() == Ok(name)).map(|symbol| symbol.address());
        Ok(Self(TIME_FUNCTIONS.into_iter().map(place).collect::<Option<_>>().context("the vDSO lacks a function")?))
    }

    /// For a thread that is stopped in `exec`. Leaves it stopped before its first instruction.
    pub fn patch(&self, thread: Tracee) -> io::Result<()> {
        let mut borrowed = Borrowed { thread, held_signals: Vec::new() };
        borrowed.run_to_next_stop()?;
        let original = thread.registers()?;
        let pairs: Vec<[u64; 2]> = bytemuck::pod_collect_to_vec(&std::fs::read(format!("/proc/{}/auxv", thread.0))?);
        let start = pairs.iter().find(|[key, _]| *key == libc::AT_SYSINFO_EHDR).ok_or(io::ErrorKind::NotFound)?[1];
        // Unlike other ways to write, this one gives the process a copy of a page that is read-only.
        let memory = File::options().write(true).open(format!("/proc/{}/mem", thread.0))?;
        let (instruction, name) = (start + self.0[0], original.stack() - 256);
        memory.write_all_at(CALL_INSTRUCTION, instruction)?;
        memory.write_all_at(format!("{FILE}\0").as_bytes(), name)?;

        let mut call = |number, arguments| borrowed.call(original, instruction, number, arguments);
        let file = call(libc::SYS_openat, [libc::AT_FDCWD as u64, name, libc::O_RDONLY as u64, 0, 0, 0])?;
        // A private mapping shows the file's changes on every page that the process has not written to.
        let access = (libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC) as u64;
        let code = call(libc::SYS_mmap, [0, FILE_SIZE as u64, access, libc::MAP_PRIVATE as u64, file, 0])?;
        call(libc::SYS_close, [file, 0, 0, 0, 0, 0])?;
        for (function, index) in self.0.iter().map(|place| start + place).zip(0..) {
            let patch = jump(function, code + index * FUNCTION_SIZE).ok_or(io::ErrorKind::AddrNotAvailable)?;
            memory.write_all_at(&patch, function)?;
        }
        // SAFETY: `kill` takes no pointers.
        borrowed.held_signals.iter().for_each(|signal| _ = unsafe { libc::kill(thread.0, *signal) });
        thread.set_registers(original)
    }
}

impl Borrowed {
    fn run_to_next_stop(&mut self) -> io::Result<()> {
        loop {
            self.thread.resume_for_one_call()?;
            let stop = wait(self.thread.0, 0).map(|(_, status)| status).filter(|status| libc::WIFSTOPPED(*status));
            match stop.ok_or(nix::Error::ESRCH)? >> 8 {
                CALL_STOP => return Ok(()),
                signal @ ..CALL_STOP => self.held_signals.push(signal),
                _ => {}
            }
        }
    }

    fn call(
        &mut self,
        mut registers: Registers,
        instruction: u64,
        number: i64,
        arguments: [u64; 6],
    ) -> io::Result<u64> {
        registers.prepare_call(instruction, number);
        registers.set_arguments(arguments);
        self.thread.set_registers(registers)?;
        self.run_to_next_stop()?;
        self.run_to_next_stop()?;
        let result = self.thread.registers()?.result();
        result.try_into().map_err(|_| io::Error::from_raw_os_error(-result as i32))
    }
}
