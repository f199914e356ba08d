//! `hubctl dashboard`, in a real headless Chromium.

use fairlead_e2e::{Caller, Port, Process, Workspace, command, eventually, http_client, scratch_dir, shared_hub};
use fairlead_shared::api::{Report, State};
use fantoccini::{
    Client, ClientBuilder, Locator,
    actions::{InputSource, KeyAction, KeyActions},
    key::Key,
};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

use crate::{scene::*, shop::Shop};

struct Visit {
    browser: Client,
    url: String,
    dashboard: Process,
    _driver: (Process, Port),
}

impl Visit {
    async fn of(workspace: &Workspace<'_>) -> Self {
        let (dashboard, port, mut driver) =
            (Process::spawn(workspace.command(&["dashboard"])), Port::reserve(), command("chromedriver"));
        driver.arg(format!("--port={}", port.number()));
        let driver = Process::spawn(driver).show_log_on_panic();
        driver.wait_until_ready(|| async { tokio::net::TcpStream::connect(port.addr()).await.is_ok() }).await;
        let quiet = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update --disable-sync";
        let mut flags: Vec<_> = quiet.split(' ').map(String::from).collect();
        flags.extend([
            "--window-size=1280,900".into(),
            format!("--user-data-dir={}", scratch_dir("chromium").display()),
        ]);
        flags.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        let wishes = [("goog:chromeOptions".into(), json!({"args": flags}))].into_iter().collect();
        let browser = ClientBuilder::new(HttpConnector::new())
            .capabilities(wishes)
            .connect(&format!("http://{port}"))
            .await
            .unwrap();
        dashboard.wait_until_ready(|| async { dashboard.log().contains("Ctrl-C") }).await;
        let url = dashboard.log().lines().next().unwrap().to_owned();
        browser.goto(&url).await.unwrap();
        Self { browser, url, dashboard, _driver: (driver, port) }
    }

    async fn ask(&self, expression: &str) -> Value {
        self.browser.execute(&format!("return {expression}"), Vec::new()).await.unwrap()
    }

    async fn shows(&self, selector: &str, text: &str) {
        eventually(&format!("{selector} has {text:?}"), || async {
            let shown = self.ask(&format!("document.querySelector('{selector}')?.innerText ?? ''")).await;
            if shown.as_str().unwrap().contains(text) { Ok(()) } else { Err(shown.to_string()) }
        })
        .await;
    }

    async fn press(&self, keys: &[Key]) {
        for key in keys {
            // As a keyboard does, to whatever has the focus by then: an update may replace the element at any moment.
            let (keyboard, value) = (KeyActions::new("keyboard".into()), char::from(*key));
            let stroke = keyboard.then(KeyAction::Down { value }).then(KeyAction::Up { value });
            self.browser.perform_actions(stroke).await.unwrap();
        }
    }

    async fn focus(&self) -> Value {
        self.ask("document.activeElement.getAttribute('aria-label') ?? document.activeElement.id").await
    }
}

#[tokio::test]
async fn the_page_is_live_explains_a_cell_by_keyboard_and_keeps_text_from_clusters_as_text() {
    let shop = Shop::new("browsed").await;
    let visit = Visit::of(&shop).await;
    visit.shows("#totals", "1 of 3 Bundles Ready, with 3 of 3 clusters online").await;
    visit.shows(".stages", "0 ready, 1 updated of 1").await;
    visit.shows("#drift", "<img src=x onerror=alert(1)>\\u{202e}").await;
    assert_eq!(visit.ask("document.querySelectorAll('main img').length").await, 0);
    let outside =
        "performance.getEntriesByType('resource').filter((it) => !it.name.startsWith(location.origin)).length";
    assert_eq!(visit.ask(outside).await, 0);
    let signs = visit.ask("[...document.querySelectorAll('.cell')].map((cell) => cell.innerText).join('')").await;
    assert_eq!(signs, "✕✓✓‖≠✓‖≠✓");

    while !visit.focus().await.to_string().contains(" on ") {
        visit.press(&[Key::Tab]).await;
    }
    assert_eq!(visit.focus().await, "app on canary1: Failed");
    visit.press(&[Key::Down, Key::Right, Key::Left, Key::Enter]).await;
    let why = yaml(&shop.hubctl(&["why", "app", "--cluster", "prod1", "-o", "json"]).await);
    visit.shows("#why", why["message"].as_str().unwrap()).await;
    visit.shows("#inspector .command", "hubctl retry app").await;
    shop.hubctl(&["rollback", "app"]).await;
    visit.shows("#why", "rolled back").await;
    assert_eq!(visit.focus().await, "app on prod1: Ready", "the focus stays through an update");
    visit.press(&[Key::Escape]).await;
    eventually("the panel closes", || async { visit.ask("!document.getElementById('inspector')").await == true }).await;

    let background = async || visit.ask("getComputedStyle(document.body).backgroundColor").await;
    let light = background().await;
    visit.browser.find(Locator::Id("theme")).await.unwrap().send_keys(&Key::Enter).await.unwrap();
    assert_eq!((light, background().await), (json!("rgb(245, 246, 248)"), json!("rgb(15, 18, 24)")));

    let status = async |request: reqwest::RequestBuilder| request.send().await.unwrap().status().as_u16();
    let (client, top) = (http_client(), visit.url.split_inclusive('/').take(3).collect::<String>());
    let (foreign, write) = (client.get(&visit.url).header("host", "example.com"), client.post(&visit.url));
    assert_eq!([status(foreign).await, status(write).await, status(client.get(top)).await], [403, 405, 404]);
    visit.dashboard.kill();
    visit.shows("#link", "Not live").await;
    visit.browser.close().await.unwrap();
}

#[tokio::test]
async fn a_large_fleet_is_merged_into_few_rows_that_open_page_and_filter() {
    let workspace = Workspace::new(shared_hub().await, "crowded").await;
    let token = workspace.token(&["--uses", "60"]).await;
    for index in 0..60 {
        let report = Report::new(if index == 57 { State::Failed } else { State::Ready }, "Reason", "</td><td>");
        tokio::spawn(Caller::join(workspace.hub, &token, &format!("edge-{index:02}")).await.simulate(report));
    }
    workspace.put("app", json!({"targets": [{"clusterSelector": {}}], "resources": [config_map("a", "1")]})).await;
    let visit = Visit::of(&workspace).await;
    visit.shows(".bundles", "1 Failed, 59 Ready").await;
    visit.shows("#map tbody", "edge-00 +58 alike").await;
    visit.shows("#map tbody tr", "edge-57").await;

    let click = async |id: &str| visit.ask(&format!("document.getElementById('{id}').click()")).await;
    click("like/edge-00").await;
    visit.shows("main", "Page 1 of 2").await;
    click("next").await;
    visit.shows("#map tbody", "edge-59").await;
    visit.browser.find(Locator::Id("clusters")).await.unwrap().send_keys("edge-5").await.unwrap();
    visit.shows("#totals", "10 of 10 clusters").await;
    visit.browser.close().await.unwrap();
}
