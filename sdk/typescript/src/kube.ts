import type * as abi from "./abi.ts";
import { HostError, send } from "./host.ts";
import type { Fields, KubeObject, StoredObject } from "./object.ts";

type Written = KubeObject & Fields;
type Read = StoredObject & Fields;

async function sendApply(request: abi.ApplyRequest): Promise<abi.ApplyResult> {
  try {
    return await send("kube_apply", request);
  } catch (error) {
    if (!(error instanceof HostError)) {
      // The host refuses this, and so keeps the phase's children even if the error is caught.
      await send("kube_apply", { objects: "unencodable" as never }).catch(() => undefined);
    }
    throw error;
  }
}

/** Kube reaches the API server under the plugin's grants. When the answer to a read changes, the object gets a pass. */
export class Kube {
  constructor(private readonly cluster?: string) {}

  private here<T extends { cluster?: string }>(request: T): T {
    return request.cluster ? request : { ...request, cluster: this.cluster };
  }

  /** Returns a client for a cluster of the fleet. A request that names a cluster itself still goes there. */
  in(cluster: string): Kube {
    return new Kube(cluster);
  }

  /** Returns the clusters of the fleet that the selector picks and the plugin is granted. */
  async clusters(labelSelector?: string): Promise<abi.Cluster[]> {
    return (await send("kube_clusters", { labelSelector })).items ?? [];
  }

  /** Returns an object, or undefined if it does not exist. */
  async get<T = Read>(ref: abi.ObjectRef): Promise<T | undefined> {
    try {
      return (await send("kube_get", this.here(ref))) as T;
    } catch (error) {
      if (error instanceof HostError && error.reason === "NotFound") {
        return undefined;
      }
      throw error;
    }
  }

  /** Returns the matching objects, sorted by namespace and name. */
  async list<T = Read>(request: abi.ListRequest): Promise<T[]> {
    return (await this.listPage<T>(request)).items;
  }

  /** Is list for a request with a limit. After the last page there is no continue. */
  async listPage<T = Read>(request: abi.ListRequest): Promise<{ items: T[]; continue?: string }> {
    const result = await send("kube_list", this.here(request));
    if (request.fieldSelector && !result.fieldSelector) {
      throw new HostError({ reason: "BadRequest", message: "this host is too old to know field selectors; upgrade it" });
    }
    return { items: (result.items ?? []) as T[], continue: result.continue };
  }

  /** Makes objects children. The host keeps them as given, and prunes them once a complete pass no longer applies them. */
  async apply(objects: Written | KubeObject | readonly (Written | KubeObject)[], options?: abi.ApplyOptions): Promise<void> {
    await sendApply({ cluster: this.cluster, objects: [objects].flat(), noResult: true, ...options });
  }

  /** Is apply, and returns the objects as stored. Any change to them, their status included, then brings a pass. */
  async applyAndGet<T = Read>(objects: readonly (Written | KubeObject)[], options?: abi.ApplyOptions): Promise<T[]> {
    return ((await sendApply({ cluster: this.cluster, objects: [...objects], ...options })).objects ?? []) as T[];
  }

  /** Is apply for the list of objects in a state key. They do not pass through the plugin. */
  async applyState(key: string, options?: abi.ApplyOptions): Promise<void> {
    if (!key) {
      throw new RangeError("the state key to apply is empty");
    }
    await sendApply({ cluster: this.cluster, objectsFrom: key, ...options });
  }

  /** Returns the metadata of this plugin's children of the object. */
  async children(): Promise<StoredObject[]> {
    return ((await send("kube_children", { cluster: this.cluster })).items ?? []) as StoredObject[];
  }

  /** Creates an object that the host does not track, and returns it as stored. */
  async create<T = Read>(object: Written | KubeObject): Promise<T> {
    return (await send("kube_create", { cluster: this.cluster, object })) as T;
  }

  /** Changes an object at once, by a merge patch unless the options say otherwise. The result needs the get verb. */
  async patch<T = Read>(ref: abi.ObjectRef, patch: unknown, options?: Pick<abi.PatchRequest, "type" | "subresource">): Promise<T> {
    return (await send("kube_patch", { ...this.here(ref), ...options, patch })) as T;
  }

  /** Deletes an object, and returns whether it is gone. If it is not, its going brings a pass. */
  async delete(request: abi.DeleteRequest): Promise<boolean> {
    return (await send("kube_delete", this.here(request))).gone;
  }

  /** Looks a kind up. One that is not served fails with reason NoKindMatch. */
  discover(apiVersion: string, kind: string): Promise<abi.DiscoverResult> {
    return send("kube_discover", { cluster: this.cluster, apiVersion, kind });
  }
}
