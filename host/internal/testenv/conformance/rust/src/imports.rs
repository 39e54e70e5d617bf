use crate::{config_map, Probe, LANGUAGE};
use stagehost::{abi, json, tcp::TcpStream, Context, Result, Value};
use std::io::{Read, Write};
use std::time::Duration;

pub(crate) fn call_every_import(cx: &mut Context<Probe>) -> Result {
    if cx.object.spec.r#do != "call" || cx.object.status.seen.is_some() {
        return Ok(());
    }
    let mut seen = json!({});
    call_kube(cx, &mut seen)?;
    call_services(cx, &mut seen)?;
    call_network(cx, &mut seen)?;
    cx.event("Called", "every import")?;
    let labels = [("of".into(), "all".into())].into();
    abi::metric(&abi::MetricRequest { name: "calls_total".into(), r#type: abi::MetricType::Counter, value: 1.0, labels })?;
    cx.requeue_after(Duration::from_secs(3600))?;
    cx.object.status.seen = Some(seen);
    Ok(())
}

fn reason_of<T>(result: Result<T>) -> Value {
    json!(result.err().map(|error| error.reason().to_string()))
}

fn call_kube(Context { kube, .. }: &Context<Probe>, seen: &mut Value) -> Result {
    let loose = abi::ObjectRef::new("v1", "ConfigMap", &format!("{LANGUAGE}-loose"));
    seen["absent"] = kube.get::<Value>(&loose)?.is_none().into();
    kube.create(&config_map(&loose.name, "created"))?;
    seen["patched"] = kube.merge_patch(&loose, &json!({"data": {"v": "patched"}}))?["data"]["v"].take();
    seen["got"] = kube.get::<Value>(&loose)?.unwrap_or_default()["data"]["v"].take();
    let by_name = abi::ListRequest { field_selector: format!("metadata.name={}", loose.name), ..abi::ListRequest::new("v1", "ConfigMap") };
    seen["listed"] = kube.list::<Value>(by_name)?.len().into();
    seen["again"] = reason_of(kube.create(&config_map(&loose.name, "created")));
    seen["gone"] = kube.delete(&loose)?.into();
    seen["children"] = kube.children::<Value>()?.len().into();
    seen["discovered"] = kube.discover("apps/v1", "Deployment")?.resource.into();
    seen["clusters"] = reason_of(kube.clusters(""));
    seen["exec"] =
        reason_of(abi::kube_exec(&abi::ExecRequest { name: "absent".into(), command: vec!["true".into()], ..Default::default() }));
    Ok(())
}

fn call_services(Context { state, cache, .. }: &Context<Probe>, seen: &mut Value) -> Result {
    state.set("k", &[1])?;
    cache.set("k", &"kept", Some(Duration::from_secs(60)))?;
    seen["state"] = state.get("k")?.unwrap_or_default();
    seen["cache"] = cache.get("k")?.unwrap_or_default();
    seen["yaml"] = abi::yaml_decode(&abi::Bytes { data: "a: 1\n---\nb: é".into() })?.documents.into();
    let zipped = abi::gzip_encode(&abi::Bytes { data: "zipped".into() })?;
    seen["gzip"] = String::from_utf8(abi::gzip_decode(&zipped)?.data)?.into();
    let x = abi::CelVariable { name: "x".into(), value: json!(2), ..Default::default() };
    let request = abi::CelRequest { expressions: vec!["x + 1".into()], variables: vec![x], ..Default::default() };
    seen["checked"] = json!(abi::cel_check(&request)?.results[0].variables);
    seen["evaluated"] = abi::cel_eval(&request)?.results[0].value.take();
    Ok(())
}

fn call_network(cx: &Context<Probe>, seen: &mut Value) -> Result {
    let domain = format!(".{}.svc", cx.object.metadata.namespace);
    let response = abi::http_fetch(&abi::FetchRequest {
        method: "PUT".into(),
        url: format!("http://web{domain}"),
        headers: [("X-Question".into(), vec!["why".into()])].into(),
        body: "é".into(),
        ..Default::default()
    })?;
    seen["fetch"] = json!([response.status, response.headers["X-Answer"][0], String::from_utf8(response.body)?]);

    let mut stream = TcpStream::connect(&format!("echo{domain}:6379"))?;
    stream.write_all(b"ping")?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    seen["tcp"] = answer.into();
    Ok(())
}
