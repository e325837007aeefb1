//! A run changes none of the user's files.

use rstest::rstest;

use crate::{CONFIG, Place, run};

#[test]
fn what_a_service_writes_anywhere_is_thrown_away() {
    let (place, elsewhere) = (Place::with_app(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let outside = [place.path().join("server"), place.path().join("home"), elsewhere.path().into()];
    for folder in &outside {
        std::fs::create_dir_all(folder.join("uploads")).unwrap();
        std::fs::write(folder.join("uploads/old"), "mine").unwrap();
    }
    let script = format!(
        "for (const folder of ['.', os.homedir(), {:?}]) {{
            fs.renameSync(`${{folder}}/uploads`, `${{folder}}/moved`);
            fs.appendFileSync(`${{folder}}/moved/old`, ' no more');
            console.log(fs.readFileSync(`${{folder}}/moved/old`, 'utf8'));
        }}
        http.createServer().listen(9000)",
        elsewhere.path()
    );
    place.add_node_service("api", &script, &format!("port = 9000\ncwd = '../server'\nenv.HOME = {:?}", outside[1]));
    std::fs::rename(place.path().join("work/api.cjs"), outside[0].join("api.cjs")).unwrap();
    place.replay("act A 1").expect(0, &["1 pass"]);
    assert_eq!(place.evidence("api.log").matches("mine no more").count(), 3);
    for folder in outside {
        assert!(std::fs::read(folder.join("uploads/old")).unwrap() == b"mine" && !folder.join("moved").exists());
    }
}

#[test]
fn portable_mode_writes_through_to_nothing_in_the_project() {
    let (place, port) = (Place::with_app(), 35_000 + std::process::id() % 500 * 2);
    let files = ["node_modules/a/index.js", "target/debug/app", "venv/lib/a.py", "notes.txt"];
    files.iter().for_each(|file| place.write(file, "mine"));
    let script = format!(
        "for (const file of {files:?}) fs.appendFileSync(`${{process.env.PWD}}/${{file}}`, ' no more');
        fs.mkdirSync('locked/inner', {{ recursive: true }});
        fs.chmodSync('locked', 0o500);
        http.createServer().listen({port}, '127.0.0.1')"
    );
    place.write("crosswire.toml", CONFIG.replace("8080", &(port + 1).to_string()));
    place.add_node_service("api", &script, &format!("port = {port}"));
    run(place.replay_command("act A 1").env("CROSSWIRE_LAB", "portable").env("PWD", place.path().join("work")))
        .expect(0, &["1 pass", "0 leaks"]);
    assert_eq!(files.map(|file| place.read(file)), ["mine"; 4]);
}

#[rstest]
#[case::inside_the_output_folder("out", "out/keep")]
#[case::beside_the_project(".", "bug-42")]
fn a_copy_of_a_cells_folder_is_kept(#[case] out: &str, #[case] copy: &str) {
    let (place, chaos) = (Place::with_app(), format!("chaos --steps 8 --out {out}"));
    place.run(&chaos).expect(0, &[]);
    let mut cp = std::process::Command::new("cp");
    run(cp.args(["-r", &format!("{out}/random-seed-1"), copy]).current_dir(place.path().join("work"))).expect(0, &[]);
    place.run(&format!("{chaos} --seed 2")).expect(0, &[]);
    assert!(place.read(&format!("{copy}/journal.txt")).contains("PASS"));
    assert!(!place.path().join("work").join(out).join("random-seed-1").exists());
}
