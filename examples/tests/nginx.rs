//! nginx: a rate limit, TLS and HTTP/2.

use perfkit::prelude::*;

const CONFIGURATION: &str = r#"
daemon off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    limit_req_zone $server_port zone=all:64k rate=50r/s;
    limit_req_status 429;
    limit_req_log_level info;
    server {
        SETTINGS
        location /protocol { return 200 "$scheme $server_protocol"; }
        location /limited { limit_req zone=all burst=50 nodelay; empty_gif; }
    }
}
"#;
const CERTIFICATE: &str = "ssl_certificate cert.pem; ssl_certificate_key key.pem;";

fn nginx(settings: &str) -> Server {
    let nginx = Server::new("nginx").args(["-p", "{dir}", "-c", "nginx.conf", "-e", "stderr"]);
    nginx.file("nginx.conf", CONFIGURATION.replace("SETTINGS", settings))
}

/// Of 600 requests in 3 s, nginx lets through its burst of 50 and then 50 a second.
async fn nginx_rate_limit(t: &Test) -> Result<()> {
    let nginx = t.start(nginx("listen 127.0.0.1:{port};")).await?;
    t.load(Profile::constant("200/s").window("3s"))
        .require("throttle-rate<75%")
        .require("count>=170")
        .require("count<=230")
        .run(nginx.get("/limited"))
        .await
}

async fn nginx_tls(t: &Test) -> Result<()> {
    let settings = format!("listen 127.0.0.1:{{port}} ssl http2; {CERTIFICATE}");
    let nginx = t.start(nginx(&settings).self_signed()?).await?;
    let mix = Mix::new()
        .with(1, nginx.get("/protocol").expect_body("https HTTP/1.1").named("HTTP/1.1"))
        .with(1, nginx.get("/protocol").http2().expect_body("https HTTP/2").named("HTTP/2"));
    t.load(Profile::constant("300/s").warmup("500ms").window("1s"))
        .require("p99<2s for HTTP/1.1")
        .require("p99<2s for HTTP/2")
        .run(mix)
        .await
}

/// nginx takes 8 streams at once here, and retires each connection with a GOAWAY after 50 requests.
/// Neither fails a request.
async fn nginx_http2(t: &Test) -> Result<()> {
    let settings =
        "listen 127.0.0.1:{port} http2; http2_max_concurrent_streams 8; keepalive_requests 50;";
    let nginx = t.start(nginx(settings)).await?.with(Request::http2);
    t.load(Profile::users(40).iterations(4000))
        .require("count>=4000")
        .run(nginx.post("/protocol").body("{{id}}").expect_body("http HTTP/2"))
        .await
}

perfkit::main!(nginx_rate_limit, nginx_tls, nginx_http2);
