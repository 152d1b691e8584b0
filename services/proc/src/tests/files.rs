//! The files of `/proc`.

use super::*;

const ADMINISTRATOR: Viewer = Viewer { process: INIT, credential: ROOT };

impl System {
    fn find(&self, viewer: Viewer, path: &str) -> Result<GeneratedNode> {
        let root = GeneratedNode { id: GENERATED_ROOT, ..GeneratedNode::default() };
        path.split_terminator('/')
            .try_fold(root, |directory, name| self.look_up(viewer, directory.id.into(), name.as_bytes()))
    }

    fn text(&self, viewer: Viewer, path: &str) -> Result<String> {
        let node = Generated::open(&self.service, viewer, self.find(viewer, path)?.id.into(), O_RDONLY)?.node.into();
        let mut bytes = vec![0; self.contents(viewer, node, [].as_mut_slice().into())?];
        self.contents(viewer, node, bytes.as_mut_slice().into())?;
        Ok(String::from_utf8(bytes).unwrap())
    }

    fn names(&self, path: &str) -> Vec<String> {
        let directory = self.find(ADMINISTRATOR, path).unwrap().id.into();
        let entry = |position| self.entry(ADMINISTRATOR, directory, position).ok();
        std::iter::successors(entry(0), |last| entry(last.next))
            .map(|entry| {
                let name = str::from_utf8(entry.name()).unwrap();
                assert_eq!(self.look_up(ADMINISTRATOR, directory, name.as_bytes()), Ok(entry.node));
                name.into()
            })
            .collect()
    }
}

#[test]
fn directories_list_what_can_be_looked_up() {
    let system = System::new();
    system.spawn(INIT, CLONE_THREAD).unwrap();
    system.fork(INIT);
    assert!(system.names("").ends_with(&["sys", "1", "3"].map(String::from)));
    assert_eq!((system.names("1/task").join(" "), system.names("3/fd").join(" ")), ("1 2".into(), "0 50".into()));
    assert_eq!(system.names("1/task/2").len(), system.names("1").len());
    assert_eq!((system.names("3/net").join(" "), system.names("3/fdinfo").join(" ")), ("peers".into(), "0 50".into()));
    for path in ["0", "01", "+1", "4", "1/fd/1", "3/task/2", "1/meminfo", "99999999999"] {
        assert_eq!(system.find(ADMINISTRATOR, path), Err(ENOENT), "{path}");
    }
}

#[test]
fn stat_has_the_fields_of_linux_in_their_places() {
    let system = System::new();
    let viewer = system.log_in(5);
    let line = system.text(viewer, "2/stat").unwrap();
    let fields: Vec<_> = line.strip_prefix("2 (a name that is ) ").unwrap().split_whitespace().collect();
    assert_eq!((fields.len() + 2, fields[..8].join(" ")), (52, "S 1 1 1 0 -1 0 7".into()));
    assert_eq!([18, 20, 23, 24, 38].map(|field| fields[field - 3]), ["20", "1", "40960", "3", "17"]);
    system.end(viewer.process, 0);
    assert!(system.text(viewer, "2/status").unwrap().contains("State:\tZ (zombie)\nTgid:\t2\n"));
}

#[test]
fn links_lead_to_the_files_of_the_process() {
    let system = System::new();
    let viewer = system.log_in(5);
    let texts = ["self", "2/exe", "2/fd/50", "2/root"].map(|path| system.text(viewer, path).unwrap());
    assert_eq!(texts, ["2", "/file2", "/file50", "/"]);
    let target = system.follow(viewer, system.find(viewer, "2/cwd").unwrap().id.into());
    assert_eq!(target, Ok(LinkTarget { handle: Handle::WORKING_DIRECTORY, context: ContextId(2) }));
    assert_eq!(["self", "2/exe"].map(|path| system.find(viewer, path).unwrap().direct), [0, 1]);
}

#[test]
fn another_users_secrets_and_a_set_user_programs_are_closed() {
    let system = System::new();
    let [owner, same, other] = [5, 5, 6].map(|user| system.log_in(user));
    assert_eq!([same, other].map(|viewer| system.text(viewer, "2/environ")), [Ok("A=b\0".into()), Err(EACCES)]);
    assert_eq!((system.text(other, "2/cmdline"), system.text(other, "2/exe")), (Ok("sh\0".into()), Err(EACCES)));
    assert_eq!(system.find(other, "2/fd").unwrap().user, 5);
    system.run(owner.process, S_ISUID | 0o755);
    system.set_ids(owner.process, false, id_change::ONE, [5; 3]).unwrap();
    assert_eq!(system.text(same, "2/environ"), Err(EACCES));
    assert_eq!([same, owner].map(|viewer| system.find(viewer, "2/fd").unwrap().user), [0, 5]);
}

#[test]
fn an_opener_whose_number_went_to_another_user_sees_no_secrets() {
    let system = System::new();
    let [successor, former] = [5, 6].map(|user| system.log_in(user));
    let opener = Viewer { process: successor.process, ..former };
    assert_eq!([successor, opener].map(|viewer| system.text(viewer, "2/environ")), [Ok("A=b\0".into()), Err(EACCES)]);
}

#[test]
fn tables_are_whole() {
    let system = System::new();
    assert_eq!(system.text(ADMINISTRATOR, "1/mounts").unwrap().len(), peers::MOUNT_TABLE);
    let line = "\nMax stack size            8388608              unlimited            bytes     \n";
    assert!(system.text(ADMINISTRATOR, "1/limits").unwrap().contains(line));
}

#[test]
fn a_published_file_is_listed_and_its_name_cannot_be_taken() {
    let system = System::new();
    let outcomes = ["result", "result", "domains", "a/b"].map(|name| system.publish(name.as_bytes(), b"42\n"));
    assert_eq!(outcomes, [Ok(()), Err(EEXIST), Err(EEXIST), Err(EINVAL)]);
    assert_eq!(system.names("tessera"), ["counters", "domains", "result"]);
    assert_eq!(system.text(ADMINISTRATOR, "tessera/result").unwrap(), "42\n");
}

#[test]
fn an_open_file_shows_nothing_of_a_later_program_or_process() {
    let system = System::new();
    let viewer = system.log_in(5);
    let open = |path| {
        Generated::open(&system.service, viewer, system.find(viewer, path).unwrap().id.into(), O_RDONLY)
            .unwrap()
            .node
            .into()
    };
    let (environment, status) = (open("2/environ"), open("2/status"));
    let length = |node| system.contents(viewer, node, [].as_mut_slice().into());
    assert_eq!(length(environment), Ok(4));
    system.run(viewer.process, S_ISUID | 0o755);
    assert_eq!(length(environment), Ok(0));
    system.end(viewer.process, 0);
    system.reap(INIT, -1, WEXITED).unwrap();
    system.create(INIT, 0, viewer.process, SpaceId(0)).unwrap();
    assert_eq!(length(status), Err(ESRCH));
}

#[test]
fn another_services_tunable_is_roots_to_write() {
    let system = System::new();
    let node = system.find(ADMINISTRATOR, "sys/peers/level").unwrap().id.into();
    let write = |viewer, text: &[u8]| Generated::write(&system.service, viewer, node, 0, text.into());
    assert_eq!(
        [write(system.log_in(5), b"1"), write(ADMINISTRATOR, b"10"), write(ADMINISTRATOR, b" 7\n")],
        [Err(EACCES), Err(EINVAL), Ok(3)]
    );
    assert_eq!(system.text(ADMINISTRATOR, "sys/peers/level").unwrap(), "7\n");
}
