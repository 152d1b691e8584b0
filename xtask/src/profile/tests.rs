//! Profiles that are accepted and refused, in a small source tree made for each test.

use tempfile::TempDir;

use super::*;

const MECHANISM: Mechanism = Mechanism::Watchpoint;
pub const GOOD: &str = r#"[domains.memory]
class = "ic1"
services = ["mm", "fs"]

[domains.init]
class = "ic2"
services = ["init"]
"#;

pub struct Tree(TempDir);

impl Tree {
    pub fn new() -> Self {
        let tree = Self(TempDir::new().unwrap());
        tree.service("services/fs", "fs", r#"provides = ["Files", "Stream"]"#);
        tree.service("services/drivers/mm", "mm", "provides = [\"Pager\"]\nneeds = { stream = \"fs.Stream\" }");
        tree.service("services/init", "init", "");
        tree.service("shim/linux", "shim", r#"provides = ["Tasks"]"#);
        tree.service("extra/echo", "echo", r#"provides = ["crate::Echo"]"#);
        tree.write("services/api/Cargo.toml", "[package]\nname = \"api\"\n");
        tree
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Writes a manifest in which `rest` starts on line 6.
    pub fn service(&self, folder: &str, name: &str, rest: &str) {
        let head = format!("[package]\nname = \"the-{name}\"\n[package.metadata.tessera]\nservice = \"{name}\"");
        self.write(&format!("{folder}/Cargo.toml"), &format!("{head}\ntype = \"Main\"\n{rest}\n"));
    }

    pub fn load(&self, text: &str) -> Result<Profile> {
        self.write("p.toml", text);
        Profile::load(self.0.path(), &self.0.path().join("p.toml"), MECHANISM)
    }

    fn refusal(&self, text: &str) -> String {
        format!("{:#}", self.load(text).unwrap_err()).replace(&format!("{}/", self.0.path().display()), "")
    }
}

fn with_domain(name: &str, class: &str, services: &str) -> String {
    format!("{GOOD}[domains.{name}]\nclass = \"{class}\"\nservices = [{services}]\n")
}

fn start_order(profile: &Profile) -> Vec<&str> {
    profile.services.iter().map(|service| &*service.name).collect()
}

fn endpoints(profile: &Profile) -> Vec<&str> {
    profile.endpoints.iter().map(|endpoint| &*endpoint.interface.path).collect()
}

#[test]
fn needs_are_bound_to_their_providers_endpoints() {
    let profile = Tree::new().load(GOOD).unwrap();
    assert_eq!(start_order(&profile), ["fs", "mm", "shim", "init"]);
    assert_eq!(profile.services[1].needs, [("stream".to_owned(), Binding::One(1))]);
    assert_eq!(endpoints(&profile)[1], "tessera_api::Stream");
    assert_eq!([0, 2, 3].map(|service| profile.image_of(service)), [Some(0), None, Some(1)]);
}

#[test]
fn outside_services_start_before_init_and_take_the_last_endpoints() {
    let tree = Tree::new();
    let text = with_domain("extra", "ic0", r#""extra/echo", "again=extra/echo""#);
    let (plain, extended) = (tree.load(GOOD).unwrap(), tree.load(&text).unwrap());
    assert_eq!(start_order(&extended), ["fs", "mm", "shim", "echo", "again", "init"]);
    assert_eq!(endpoints(&extended), [endpoints(&plain), vec!["the_echo::Echo"; 2]].concat());
    assert_eq!(extended.image_of(3), None);
}

#[test]
fn a_need_of_all_providers_gets_each_and_two_may_not_share_a_device_file() {
    let tree = Tree::new();
    tree.service("services/init", "init", r#"needs = { all = "*.Echo", none = "*.Device" }"#);
    let text = with_domain("extra", "ic2", r#""extra/echo", "again=extra/echo""#);
    let bindings: Vec<_> = tree.load(&text).unwrap().services.pop().unwrap().needs.into_iter().map(|it| it.1).collect();
    assert_eq!(bindings, [Binding::All(vec![4, 5]), Binding::All(vec![])]);
    tree.service("extra/echo", "echo", "provides = [\"Device\"]\ndev = { echo = \"600\", mic = \"600\" }");
    assert_eq!(tree.refusal(&text), "extra/echo/Cargo.toml:7: both `echo` and `again` offer /dev/mic");
}

#[test]
fn a_program_takes_the_place_and_the_endpoints_of_the_shim() {
    let tree = Tree::new();
    tree.service("shim/linux", "shim", r#"provides = ["Inspection", "Tasks"]"#);
    let needs = r#"needs = { a = "shim.Inspection", b = "shim.Tasks", c = "*.Inspection" }"#;
    tree.service("services/init", "init", &format!("after = [\"shim\"]\n{needs}"));
    let text = format!("program = \"echo\"\n{}", with_domain("extra", "ic2", r#""extra/echo""#));
    assert!(tree.refusal(&text).starts_with("p.toml:1: `init` cannot start `echo` as the program; add \"Tasks\""));
    assert!(tree.refusal(&text.replacen("echo", "eco", 1)).starts_with("p.toml:1: unknown service `eco`"));

    tree.service("extra/echo", "echo", r#"provides = ["crate::Echo", "Tasks"]"#);
    let mut profile = tree.load(&text).unwrap();
    assert_eq!((start_order(&profile), profile.program.as_deref()), (vec!["fs", "mm", "echo", "init"], Some("echo")));
    let taken: Vec<_> =
        profile.endpoints[3..].iter().map(|it| (&*it.interface.name, it.service, it.is_vacant)).collect();
    assert_eq!(taken, [("Inspection", 2, true), ("Tasks", 2, false), ("Echo", 2, false)]);
    let bindings: Vec<_> = profile.services.pop().unwrap().needs.into_iter().map(|it| it.1).collect();
    assert_eq!(bindings, [Binding::One(3), Binding::One(4), Binding::All(vec![])]);
}

#[test]
fn after_overrides_the_preferred_order_but_not_the_endpoint_numbers() {
    let tree = Tree::new();
    tree.service("services/fs", "fs", "provides = [\"Stream\"]\nafter = [\"mm\"]");
    let profile = tree.load(GOOD).unwrap();
    assert_eq!(start_order(&profile), ["mm", "fs", "shim", "init"]);
    assert_eq!((endpoints(&profile)[0], profile.endpoints[0].service), ("tessera_api::Stream", 1));
}

#[test]
fn an_interface_can_come_from_a_path_dependency() {
    let tree = Tree::new();
    let rest = "provides = [\"my_api::deep::Echo\"]\n[dependencies]\nmy-api = { path = \"../../services/api\" }";
    tree.service("extra/echo", "echo", rest);
    let profile = tree.load(&with_domain("extra", "ic2", r#""extra/echo""#)).unwrap();
    let interface = &profile.endpoints.last().unwrap().interface;
    assert_eq!((&*interface.name, &*interface.path), ("Echo", "api::deep::Echo"));
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_change_nothing() {
    let (tree, saved) = (Tree::new(), |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(tree.load(&saved(GOOD)).unwrap().domains[0].services, ["mm", "fs"]);
    assert!(tree.refusal(&saved(&GOOD.replace("ic2", "ic3"))).starts_with("p.toml:6: "));
}

#[test]
fn mistakes_in_a_profile_are_refused_with_their_line_and_cause() {
    let long = "x".repeat(33);
    let crowd: Vec<_> = (0..5).map(|index| format!("\"{}{index}=extra/echo\"", &long[..30])).collect();
    let cases = [
        (GOOD.replace("\"init\"]", "\"inti\"]"), "7: unknown service `inti`; did you mean `init`?"),
        (GOOD.replace("\"fs\"", "\n\"network\""), "4: unknown service `network`; expected one of: mm, fs, init"),
        (GOOD.replacen("class", "clas", 1), "2: unknown key `clas`; did you mean `class`?"),
        (GOOD.replace("domains.init", "domain.init"), "5: unknown key `domain`; did you mean `domains`?"),
        (GOOD.replace("ic2", "ic3"), "6: unknown class `ic3`; expected one of: ic0, ic1, ic2"),
        (GOOD.replace("ic2", "IC2"), "6: unknown class `IC2`; did you mean `ic2`?"),
        (GOOD.replace("\"ic2\"", "2"), "6: `class` must be a string in quotes; found integer"),
        (GOOD.replace("[\"init\"]", "\"init\""), "7: `services` must be a list of strings"),
        (GOOD.replace("class = \"ic2\"", ""), "5: `init` has no `class`"),
        (GOOD.replace("\"ic2\"", "\"ic2"), "6: invalid basic string"),
        (GOOD.replace(", \"fs\"", ""), "5: the service `fs` is not placed"),
        (String::new(), "1: the file has no `domains`"),
        (with_domain("more", "ic2", r#""fs""#), "10: the service `fs` is placed twice; it is also on line 3"),
        (with_domain("more", "ic2", r#""services/fs""#), "10: the service `fs` is placed twice"),
        (with_domain("more", "ic2", r#""shim""#), "10: the shim is always in the kernel image"),
        (with_domain("more", "ic2", ""), "10: the domain `more` has no services"),
        (with_domain("more", "ic2", r#""extra/none""#), "10: there is no Cargo.toml in extra/none"),
        (with_domain("more", "ic2", r#""services/api""#), "10: services/api is not a service"),
        (with_domain("more", "ic2", &crowd.join(",")), "10: the services' names are too long"),
        (with_domain("more", "ic2", r#""a b=extra/echo""#), "10: the name `a b` must be made of"),
        (with_domain(&long, "ic2", r#""extra/echo""#), &format!("8: the name `{long}` is too long")),
    ];
    let tree = Tree::new();
    for (text, expected) in cases {
        let refusal = tree.refusal(&text);
        assert!(refusal.starts_with(&format!("p.toml:{expected}")), "{refusal}");
    }
}

#[test]
fn the_first_domain_past_a_limit_is_refused() {
    let tree = Tree::new();
    let profile = |class: &str, count: usize| {
        let domain = |n| format!("[domains.d{n}]\nclass = \"{class}\"\nservices = [\"e{n}=extra/echo\"]\n");
        GOOD.to_owned() + &(0..count).map(domain).collect::<String>()
    };
    assert!(tree.load(&profile("ic1", 7)).is_ok() && tree.load(&profile("ic2", 29)).is_ok());
    assert!(tree.refusal(&profile("ic1", 9)).starts_with("p.toml:29: too many IC1 domains: watchpoint has 8"));
    assert!(tree.refusal(&profile("ic2", 30)).starts_with("p.toml:95: too many domains"));
    tree.service("extra/echo", "echo", r#"provides = ["A", "B", "C"]"#);
    assert!(tree.refusal(&profile("ic2", 21)).starts_with("p.toml:70: no room for `e20`"));
}

#[test]
fn mistakes_in_a_manifest_are_refused_with_their_line_and_cause() {
    let cases = [
        (r#"needs = { a = "net.Sockets" }"#, "unknown service `net`"),
        (r#"needs = { a = "fs.File" }"#, "unknown `fs` interface `File`; did you mean `Files`?"),
        (r#"needs = { a = "Files" }"#, "`Files` must name a service and its interface"),
        (r#"after = ["fss"]"#, "unknown service `fss`; did you mean `fs`?"),
        (r#"grants = ["powr"]"#, "unknown grant `powr`; did you mean `power`?"),
        (r#"memory = "lots""#, "`lots` is not a size"),
        (r#"cpu-budget = "5""#, "`5` is not a time"),
        (r#"restart = "no""#, "`restart` must be true or false"),
        (r#"dev = { a = "rw" }"#, "`rw` is not a file's mode"),
        (r#"dev = { a = "600" }"#, "nothing serves `a`"),
        (r#"provide = []"#, "unknown key `provide`; did you mean `provides`?"),
        (r#"provides = ["a b"]"#, "`a b` is not a Rust name"),
        (r#"provides = ["other::Echo"]"#, "`other` is not a dependency with a `path`"),
        (r#"embeds = { a = "../none" }"#, "cannot read"),
    ];
    let tree = Tree::new();
    for (rest, expected) in cases {
        tree.service("services/init", "init", rest);
        let refusal = tree.refusal(GOOD);
        assert!(refusal.starts_with(&format!("services/init/Cargo.toml:6: {expected}")), "{refusal}");
    }
}

#[test]
fn a_start_up_cycle_is_shown_without_the_services_that_only_wait_for_it() {
    let tree = Tree::new();
    tree.service("services/fs", "fs", r#"after = ["mm"]"#);
    tree.service("services/drivers/mm", "mm", r#"after = ["init"]"#);
    tree.service("services/init", "init", r#"after = ["mm"]"#);
    assert!(tree.refusal(GOOD).starts_with("services/init/Cargo.toml:6: start-up cycle: mm after init after mm;"));
}

#[test]
fn a_misspelt_profile_gets_a_suggestion() {
    let error = Profile::load(crate::workspace::root(), Path::new("balenced"), MECHANISM).unwrap_err();
    assert!(error.to_string().starts_with("unknown profile `balenced`; did you mean `balanced`?"));
}
