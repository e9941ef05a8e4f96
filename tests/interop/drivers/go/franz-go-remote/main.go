// Command franz-go-remote is franz-go, making the calls that faults/workload/remote.py describes.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"interop/lines"
)

type fields = map[string]any

type place struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

// A request has the arguments of every call.
type request struct {
	Call, Bootstrap, Name, Codec, Group, Protocol, Topic string

	RequestMs       int64  `json:"request_ms"`
	CallMs          int64  `json:"call_ms"`
	SessionMs       int64  `json:"session_ms"`
	TransactionMs   int64  `json:"transaction_ms"`
	TransactionalID string `json:"transactional_id"`
	ReadCommitted   bool   `json:"read_committed"`

	Idempotent, Commit  bool
	Generation          *int32
	Offsets, Partitions []place
	Records             []record
}

// A queue takes what the client's own goroutines report.
type queue struct {
	lock  sync.Mutex
	items []fields
}

func (q *queue) add(item fields) {
	q.lock.Lock()
	defer q.lock.Unlock()
	q.items = append(q.items, item)
}

func (q *queue) drain() []fields {
	q.lock.Lock()
	defer q.lock.Unlock()
	drained := append([]fields{}, q.items...)
	q.items = nil
	return drained
}

type session struct {
	settings, reading  request
	producer, consumer *kgo.Client
	deliveries, news   queue
}

func main() {
	listener := lines.Must(net.Listen("unix", os.Args[1]))
	for {
		go serve(lines.Must(listener.Accept()))
	}
}

func serve(connection net.Conn) {
	var s session
	defer s.close()
	defer connection.Close()
	requests, answers := json.NewDecoder(connection), json.NewEncoder(connection)
	for {
		var r request
		if requests.Decode(&r) != nil {
			return
		}
		answer := fields{}
		if err := s.call(r, answer); err != nil {
			answer = fields{"error": err.Error()}
		}
		if answers.Encode(answer) != nil {
			return
		}
	}
}

func (s *session) call(r request, answer fields) error {
	ctx, cancel := context.WithTimeout(context.Background(), milliseconds(s.settings.CallMs))
	defer cancel()
	switch r.Call {
	case "configure":
		s.settings = r
		return nil
	case "producer":
		return s.startProducer(ctx, r, answer)
	case "send":
		s.send(r.Records)
		answer["deliveries"] = s.deliveries.drain()
		return nil
	case "begin":
		return s.producer.BeginTransaction()
	case "end":
		return s.producer.EndTransaction(ctx, kgo.TransactionEndTry(r.Commit))
	case "assign":
		return s.assign(r)
	case "subscribe":
		return s.subscribe(r)
	case "poll":
		return s.poll(answer)
	case "commit":
		return s.commit(ctx, r)
	case "committed":
		return s.committed(ctx, r.Partitions, answer)
	}
	return fmt.Errorf("unknown call %s", r.Call)
}

func (s *session) connect(options ...kgo.Opt) (*kgo.Client, error) {
	limit := milliseconds(s.settings.RequestMs)
	return kgo.NewClient(append(options,
		kgo.SeedBrokers(strings.Split(s.settings.Bootstrap, ",")...),
		kgo.ClientID(s.settings.Name),
		kgo.DialTimeout(limit),
		kgo.RequestTimeoutOverhead(limit),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return milliseconds(int64(min(100*tries, 500))) }),
		kgo.MetadataMinAge(250*time.Millisecond),
		kgo.MetadataMaxAge(3*time.Second),
		kgo.AlwaysRetryEOF(),
		kgo.DisableClientMetrics(),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelError, func() string { return s.settings.Name + " " })))...)
}

func (s *session) close() {
	if s.producer != nil {
		s.producer.Close()
	}
	if s.consumer != nil {
		s.consumer.CloseAllowingRebalance()
	}
}

func milliseconds(count int64) time.Duration {
	return time.Duration(count) * time.Millisecond
}
