use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use super::*;

const BODY: &str = "hello world";
const MODEL: KnownModel = KnownModel {
    id: "tiny",
    repository: "maker/tiny",
    revision: "abc",
    files: &[KnownFile {
        name: "weights",
        bytes: BODY.len() as u64,
        sha256: "b94d27b9934d3e08a52e52d7da7dabfac484efe37a5380ee9088f7ace2efcde9",
    }],
    reply_tokens: 1,
};

/// A hub that gives these responses in turn, and then is gone.
struct Scene {
    hub: Hub,
    cache: tempfile::TempDir,
    requests: Arc<Mutex<Vec<String>>>,
    events: Mutex<Vec<EventKind>>,
}

fn response(status: &str, length: usize, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
}

fn whole(body: &str) -> String {
    response("200 OK", body.len(), body)
}

impl Scene {
    fn new<const N: usize>(responses: [String; N]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}/", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        std::thread::spawn(move || {
            for response in responses {
                let (mut stream, _) = listener.accept().unwrap();
                let head = BufReader::new(&stream)
                    .lines()
                    .map(Result::unwrap)
                    .take_while(|line| !line.is_empty());
                log.lock().unwrap().push(head.collect::<Vec<_>>().join("\n"));
                stream.write_all(response.as_bytes()).unwrap();
            }
        });
        let cache = tempfile::tempdir().unwrap();
        Self {
            hub: Hub::new(Some(&endpoint), cache.path().into()),
            cache,
            requests,
            events: Mutex::default(),
        }
    }

    async fn fetch(&self) -> Result<String, Failure> {
        let folder =
            self.hub.fetch(&MODEL, &|event| self.events.lock().unwrap().push(event)).await?;
        Ok(fs::read_to_string(folder.join("weights")).unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.cache.path().join("tiny")).unwrap();
        self.cache.path().join("tiny").join(name)
    }
}

#[tokio::test]
async fn says_the_size_first_and_downloads_once() {
    let scene = Scene::new([whole(BODY)]);
    let (first, second) = tokio::join!(scene.fetch(), scene.fetch());
    assert_eq!([first.unwrap(), second.unwrap(), scene.fetch().await.unwrap()], [BODY; 3]);
    assert!(scene.requests.lock().unwrap()[0].starts_with("GET /maker/tiny/resolve/abc/weights "));
    let events = scene.events.lock().unwrap();
    assert!(matches!(&events[0], EventKind::Notice { text } if text.contains("(1 MB)")));
    assert!(matches!(
        events.last(),
        Some(EventKind::Download { done_bytes: 11, total_bytes: 11, .. })
    ));
}

#[tokio::test]
async fn follows_a_redirect() {
    let scene = Scene::new([response("302 Found\r\nlocation: /store/1", 0, ""), whole(BODY)]);
    assert_eq!(scene.fetch().await.unwrap(), BODY);
}

#[tokio::test]
async fn continues_after_a_cut() {
    let scene =
        Scene::new([response("200 OK", 11, "hello"), response("206 Partial Content", 6, " world")]);
    assert_eq!(scene.fetch().await.unwrap(), BODY);
    assert!(scene.requests.lock().unwrap()[1].contains("range: bytes=5-"));
}

#[tokio::test]
async fn starts_over_if_the_server_ignores_the_range() {
    let scene = Scene::new([whole(BODY)]);
    fs::write(scene.path("weights.part"), "hello").unwrap();
    assert_eq!(scene.fetch().await.unwrap(), BODY);
}

#[tokio::test]
async fn replaces_a_truncated_file() {
    let scene = Scene::new([whole(BODY)]);
    fs::write(scene.path("weights"), "hello").unwrap();
    assert_eq!(scene.fetch().await.unwrap(), BODY);
}

#[tokio::test]
async fn keeps_nothing_with_the_wrong_hash() {
    for wrong in ["hello w0rld", "hello", "hello world and more"] {
        let scene = Scene::new([whole(wrong), whole(BODY)]);
        assert!(scene.fetch().await.unwrap_err().message.contains("wrong SHA-256"));
        assert!(!scene.path("weights").exists() && !scene.path("weights.part").exists());
        assert_eq!(scene.fetch().await.unwrap(), BODY);
    }
}

#[tokio::test]
async fn a_refusal_names_the_model_and_the_way_out() {
    let failure = Scene::new([response("403 Forbidden", 0, "")]).fetch().await.unwrap_err();
    assert!(failure.message.contains("maker/tiny") && failure.message.contains("403"), "{failure}");
    assert!(failure.remedy.unwrap().contains("HF_ENDPOINT"));
}
