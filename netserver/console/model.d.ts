// The JSON under /api/, as netserver/src/http/model.rs defines it. Only the type checker reads this file.

export interface Shard {
  id: number;
  cpu: number | null;
  stale: boolean;
  elapsed_seconds: number;
  busy_seconds: number;
  stalls: number;
  stall_seconds: number;
  connections: number;
  partitions: number;
  leaders: number;
  requests: number;
  errors: number;
  bytes_in: number;
  records_in: number;
  bytes_out: number;
  local_bytes: number;
  crossing_bytes: number;
  cold_reads: number;
}

export interface Disk {
  path: string;
  online: boolean;
  total_bytes: number | null;
  free_bytes: number | null;
}

export interface Node {
  node_id: number;
  version: string;
  ready: boolean;
  now_unix_ms: number;
  uptime_seconds: number;
  latency_bounds_seconds: number[];
  shards: Shard[];
  apis: { api: string; requests: number; errors: number; latency_buckets: number[]; latency_seconds: number }[];
  disks: Disk[];
}

export interface Broker {
  id: number;
  address: string | null;
  rack: string | null;
  state: "up" | "down" | "stopping";
  shards: number;
  replicas: number;
  leaders: number;
}

export interface Cluster {
  cluster_id: string;
  controller_id: number | null;
  in_contact: boolean;
  health: "healthy" | "degraded" | "unavailable";
  problems: string[];
  brokers: Broker[];
  voters: number[];
  topics: number;
  partitions: number;
  under_replicated: number;
  under_min_isr: number;
  offline: number;
  elections: number;
  isr_shrinks: number;
  isr_expands: number;
}

export interface Topic {
  name: string;
  internal: boolean;
  partitions: number;
  replication_factor: number;
  under_replicated: number;
  offline: number;
  bytes_in: number;
  records_in: number;
  bytes_out: number;
}

export interface Partition {
  topic: string;
  partition: number;
  leader: number | null;
  leader_epoch: number;
  replicas: number[];
  isr: number[];
  state: "healthy" | "under_replicated" | "under_min_isr" | "offline";
  shard: number | null;
  start_offset: number | null;
  end_offset: number | null;
  high_watermark: number | null;
  size_bytes: number | null;
}

export interface Group {
  id: string;
  protocol: string;
  state: string;
  members: number;
  coordinator: number;
  partitions: number;
  lag: number | null;
}

export interface GroupOffset {
  topic: string;
  partition: number;
  committed: number;
  end: number | null;
  lag: number | null;
}

export interface Event {
  kind: string;
  shard: number | null;
  start_unix_ms: number;
  seconds: number;
  detail: string;
}

export interface SlowRequest {
  shard: number;
  api: string;
  version: number;
  start_unix_ms: number;
  latency_seconds: number;
  wait_seconds: number;
  dominant: string;
  stages: { stage: string; seconds: number }[];
  client: string;
  principal: string;
  peer: string;
  topic: string | null;
  partition: number | null;
  group: string | null;
  bytes: number;
  error: string | null;
  follower: number | null;
  owner_shard: number | null;
  during: Event[];
}

/** Each route's answer. */
export interface Answers {
  node: Node;
  cluster: Cluster;
  topics: { total: number; topics: Topic[] };
  partitions: { total: number; partitions: Partition[] };
  groups: { total: number; unreachable: number[]; groups: Group[] };
  group: { group: Group; total: number; offsets: GroupOffset[] };
  slow: { now_unix_ms: number; total: number; stale_shards: number[]; requests: SlowRequest[] };
  events: { now_unix_ms: number; total: number; events: Event[] };
}
