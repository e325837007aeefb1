//! Hooks in Playwright, what both kinds of hooks share, and getting started in a Node project.

use rstest::rstest;

use crate::{CONFIG, HOOKS, Place, workspace};

const PAGE: &str = "<!doctype html><title>App</title><button onclick='this.textContent = event.isTrusted'>Go</button>";

impl Place {
    fn add_playwright(&self) {
        let example = workspace().join("cells-chaos/apps/editor");
        crosswire::tools::npm_install(&example).unwrap();
        std::os::unix::fs::symlink(example.join("node_modules"), self.path().join("work/node_modules")).unwrap();
    }

    /// `hooks` are the members of the default export.
    fn with_driver(file: &str, hooks: &str) -> Self {
        let place = Self::with_app();
        place.add_playwright();
        place.write("index.html", PAGE);
        place.write("crosswire.toml", format!("{CONFIG}driver = '{file}'"));
        let imports = "import { defineDriver } from 'crosswire'; import { expect } from '@playwright/test';";
        place.write(file, format!("{imports}\nexport default defineDriver({{\n{hooks}\n}});"));
        place
    }
}

#[rstest]
fn locators_work_across_the_life_of_a_page(#[values("chaos.ts", "chaos.mts", "chaos.mjs")] file: &str) {
    let hooks = "async act({ page }) {
            await page.getByRole('button').click();
            await expect(page.getByRole('button')).toHaveText('true');
            return page.url();
        },
        state: ({ page }) => page.title(),
        check: ({ acts }) => `saw ${acts.length} acts`,";
    let steps = "act A 1, hide A, freeze A, resume A, show A, act A 2, crash A, open A, act A 3, close A, open A, \
        act A 4, reload A, act A 5";
    Place::with_driver(file, hooks).replay(steps).expect(1, &["saw 5 acts"]);
}

#[test]
fn a_time_out_passes_on_the_shared_clock_and_points_at_the_users_line() {
    let place =
        Place::with_driver("chaos.ts", "state: (): number => 1,\nact: ({ page }) => page.getByText('Stop').click(),");
    place.replay("act A 1").expect(3, &["Timeout 30000ms exceeded", "chaos.ts:4:", "replay-seed-1/A.png"]);
    assert!(place.results("crosswire-out")["cells"][0]["app_ms"].as_u64().unwrap() >= 30_000);
    assert!(
        std::fs::read(place.path().join("work/crosswire-out/replay-seed-1/A.png")).unwrap().starts_with(b"\x89PNG")
    );
}

#[test]
fn an_act_that_a_fault_keeps_waiting_is_skipped() {
    let hooks = "act: ({ page }) => page.getByText('Go').click().then(() => 1),
        state: ({ page }) => page.title(), check: ({ acts }) => `saw ${acts.length} acts`,";
    let place = Place::with_driver("chaos.ts", hooks);
    place.write(
        "index.html",
        format!("{PAGE}<script>onblur = () => (document.body.hidden = true)</script>")
            .replace("onblur", "document.onvisibilitychange"),
    );
    place.replay("act B 1, hide A, show A, act A 2").expect(1, &["saw 1 acts", "gave up after a fault"]);
}

#[test]
fn a_project_without_playwright_is_told_how_to_get_it() {
    let place = Place::with_driver("chaos.ts", "act() {}, state: () => 1");
    std::fs::remove_file(place.path().join("work/node_modules")).unwrap();
    place.replay("act A 1").expect(3, &["npm install --save-dev playwright-core"]);
}

#[test]
fn a_driver_uses_addresses_relative_to_the_app_and_answers_dialogs() {
    let hooks = "async setup({ page, device, shared }) {
            shared.size ??= (await (await page.request.get('/index.html')).text()).length > 0;
            await page.goto('/?login');
            await expect(page).toHaveURL('/?login');
            await page.route('/api/*', (route) => route.fulfill({ body: 'mocked' }));
            expect(await page.evaluate(() => fetch('/api/me').then((answer) => answer.text()))).toBe('mocked');
            return (shared.room ??= `/?room=${device}`);
        },
        act: ({ page }) => page.evaluate(() => prompt('', 'default')),
        state: ({ page }) => page.url(),
        check: ({ state, acts, shared }) => `saw ${state} ${acts} ${shared.size}`,";
    Place::with_driver("chaos.ts", hooks).replay("act B 1, close B, open B").expect(1, &["/?room=A default true"]);
}

#[test]
fn hooks_in_the_page_share_an_object_and_choose_the_url() {
    let place = Place::with_app();
    let hooks = "let known; export const act = () => {}, state = () => [location.search, known];
        export const init = ({ shared }) => void (known = shared.room);
        export const setup = ({ device, shared }) => (shared.room ??= `?room=${device}`);
        export const check = ({ state }) => `saw ${state}.`;";
    place.write("hooks.js", hooks);
    place.replay("close B, open B").expect(1, &["saw ?room=A,?room=A."]);
}

#[rstest]
#[case("viewport = { width = 390, height = 844 }", "[innerWidth, innerHeight]", 1, "saw 390,844.")]
#[case("locale = 'de-DE'", "[navigator.language, (1.5).toLocaleString()]", 1, "saw de-DE,1,5.")]
#[case("timezone = 'Asia/Tokyo'", "new Date(0).getHours()", 1, "saw 9.")]
#[case(
    "permissions = ['geolocation']",
    "(await navigator.permissions.query({ name: 'geolocation' })).state",
    1,
    "saw granted."
)]
#[case("timezone = 'Tokio'", "0", 3, "`timezone`: \"Tokio\" should be")]
#[case("permissions = ['all']", "0", 3, "`permissions`: \"all\" should be")]
fn the_config_describes_the_devices(#[case] key: &str, #[case] look: &str, #[case] code: i32, #[case] said: &str) {
    let place = Place::with_app();
    place.add_to_config(key);
    place.write("hooks.js", format!("{HOOKS}export const check = async () => `saw ${{{look}}}.`;"));
    place.replay("close A, open A").expect(code, &[said]);
}

#[rstest]
#[case::from_its_playwright_config(true)]
#[case::from_its_scripts(false)]
fn init_describes_the_projects_own_app(#[case] has_config: bool) {
    let place = Place::new();
    place.add_playwright();
    // Each device shows something of its own too.
    let page = "<form onsubmit='fetch(`/add/${word.value}`); return false'><input id=word></form><li id=words><li id=own><script>
        own.append(Math.random()); setInterval(async () => (words.innerText = await (await fetch('/words')).text()), 1000)</script>";
    let server = format!(
        "let words = ''; require('http').createServer(({{ url }}, response) => response.setHeader('Content-Type', 'text/html')
            .end(url === '/' ? {page:?} : url.startsWith('/add') ? (words += url) : words)).listen(4100)"
    );
    place.write("server.js", server);
    place.write(
        "package.json",
        r#"{ "scripts": { "start": "node server.js" }, "devDependencies": { "@playwright/test": "1" } }"#,
    );
    if has_config {
        let config = "import { defineConfig } from '@playwright/test'; const port: number = 4100;
            export default defineConfig({ use: { baseURL: `http://localhost:${port}`, locale: 'fr' }, webServer: { command: 'npm start', port } });";
        place.write("playwright.config.ts", config);
    }
    place.run("init").expect(0, &["wrote crosswire.toml", "wrote chaos.", "Try `crosswire doctor`"]);
    assert_eq!(place.read("crosswire.toml").contains("locale = \"fr\""), has_config);
    assert!(!place.path().join("work/crosswire-example").exists());
    place
        .run("doctor")
        .expect(0, &["started: app", "A returned \"step-1-typed\"", "after the act, B has [\"step-1-typed\"]"]);
}

#[test]
fn the_doctor_says_when_an_act_reaches_nobody_and_keeps_the_last_results() {
    let place = Place::with_app();
    place.write("hooks.js", "export const act = () => void (window.n = 1), state = () => window.n ?? 0;");
    place.replay("wait 1").expect(0, &[]);
    place.run("doctor").expect(1, &["FAILED  app", "A has 1 and B has 0"]);
    assert_eq!(place.results("crosswire-out")["cells"][0]["verdict"], "pass", "the last results must stay");
}
