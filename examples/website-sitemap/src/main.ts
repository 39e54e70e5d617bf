// website-sitemap extends the website example, without a change to it: it adds a robots.txt and a sitemap to each Website's pages.

import { extension, plugin, Stop, type KubeObject, type Phase, type StoredObject } from "stagehost";

const addressAnnotation = "examples.stagehost.dev/public-url";

interface Page extends KubeObject {
  data: Record<string, string>;
}

const addSitemap: Phase<StoredObject> = ({ object, state }) => {
  const address = object.metadata.annotations?.[addressAnnotation];
  if (address === undefined) {
    return;
  }
  if (!URL.canParse("sitemap.txt", address)) {
    throw new Stop("InvalidURL", `annotation ${addressAnnotation} is "${address}", which is not a URL`);
  }
  const objects = state.get("website/objects") as KubeObject[];
  for (const page of objects.filter((each): each is Page => each.kind === "ConfigMap")) {
    page.data["sitemap.txt"] = `${new URL(address).href}\n`;
    page.data["robots.txt"] = `Sitemap: ${new URL("sitemap.txt", address).href}\n`;
  }
  state.set("website/objects", objects);
};

export default plugin(
  { name: "website-sitemap", version: "1.0.0", permissions: { state: [{ key: "website/objects", write: true }] } },
  extension({ group: "examples.stagehost.dev", kind: "Website", stage: "normal", name: "add-sitemap", after: "render" }, addSitemap),
);
