package main

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *session) startConsumer(r request, options ...kgo.Opt) (err error) {
	s.reading = r
	if r.ReadCommitted {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	s.consumer, err = s.connect(append(options, kgo.FetchMaxWait(400*time.Millisecond))...)
	return err
}

func (s *session) assign(r request) error {
	positions := byTopic(r.Offsets, kgo.NoResetOffset().At)
	return s.startConsumer(r, kgo.ConsumePartitions(positions), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
}

func (s *session) subscribe(r request) error {
	report := func(kind string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, client *kgo.Client, moved map[string][]int32) {
			partitions := []place{}
			for _, number := range moved[r.Topic] {
				partitions = append(partitions, place{Topic: r.Topic, Partition: number})
			}
			_, generation := client.GroupMetadata()
			s.news.add(fields{"kind": kind, "partitions": partitions, "generation": generation})
		}
	}
	balancer := kgo.Balancers(kgo.RangeBalancer())
	if r.Protocol == "consumer" {
		balancer = kgo.ServerSideBalancer()
	}
	r.ReadCommitted = true
	return s.startConsumer(r, balancer,
		kgo.ConsumerGroup(r.Group),
		kgo.ConsumeTopics(r.Topic),
		kgo.SessionTimeout(milliseconds(s.settings.SessionMs)),
		kgo.RebalanceTimeout(milliseconds(2*s.settings.SessionMs)),
		kgo.HeartbeatInterval(500*time.Millisecond),
		kgo.FetchMinBytes(100_000),
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(report("assigned")),
		kgo.OnPartitionsRevoked(report("revoked")),
		kgo.OnPartitionsLost(report("revoked")))
}

func (s *session) poll(answer fields) error {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	// Not before the records are in the news, so that they precede the next rebalance there.
	defer s.consumer.AllowRebalance()
	fetches := s.consumer.PollFetches(ctx)
	fetches.EachRecord(func(read *kgo.Record) {
		headers := [][]any{}
		for _, header := range read.Headers {
			headers = append(headers, []any{header.Key, text(header.Value)})
		}
		s.news.add(fields{
			"kind": "record", "topic": read.Topic, "partition": read.Partition, "offset": read.Offset,
			"timestamp": read.Timestamp.UnixMilli(), "key": text(read.Key), "value": text(read.Value), "headers": headers,
		})
	})
	for _, failure := range fetches.Errors() {
		_, truncated := errors.AsType[*kgo.ErrDataLoss](failure.Err)
		_, rejoins := errors.AsType[*kgo.ErrGroupSession](failure.Err)
		lost := func(kind string) {
			log.Println(s.settings.Name, failure.Err)
			s.news.add(fields{"kind": kind, "topic": failure.Topic, "partition": failure.Partition})
		}
		switch {
		case truncated:
			lost("truncated")
		case errors.Is(failure.Err, kerr.OffsetOutOfRange):
			lost("out_of_range")
		case !rejoins && !errors.Is(failure.Err, context.DeadlineExceeded):
			return failure.Err
		}
	}
	answer["news"] = s.news.drain()
	return nil
}

func (s *session) commit(ctx context.Context, r request) error {
	if r.Generation != nil {
		ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
			request.Generation = *r.Generation
			return nil
		})
	}
	offsets := byTopic(r.Offsets, func(offset int64) kgo.EpochOffset { return kgo.EpochOffset{Epoch: -1, Offset: offset} })
	var failure error
	acknowledged := 0
	s.consumer.CommitOffsetsSync(ctx, offsets,
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
			if failure = err; err != nil {
				return
			}
			for _, topic := range response.Topics {
				for _, partition := range topic.Partitions {
					failure = errors.Join(failure, kerr.ErrorForCode(partition.ErrorCode))
					acknowledged++
				}
			}
		})
	if failure == nil && acknowledged != len(r.Offsets) {
		return errors.New("some offsets were not sent")
	}
	return failure
}

func (s *session) committed(ctx context.Context, partitions []place, answer fields) error {
	topic := kmsg.OffsetFetchRequestTopic{Topic: s.reading.Topic}
	for _, one := range partitions {
		topic.Partitions = append(topic.Partitions, one.Partition)
	}
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.RequireStable = s.reading.Group, true
	request.Topics = []kmsg.OffsetFetchRequestTopic{topic}
	response, err := request.RequestWith(ctx, s.consumer)
	if err != nil {
		return err
	}
	err = kerr.ErrorForCode(response.ErrorCode)
	offsets := []place{}
	for _, topic := range response.Topics {
		for _, one := range topic.Partitions {
			err = errors.Join(err, kerr.ErrorForCode(one.ErrorCode))
			offsets = append(offsets, place{s.reading.Topic, one.Partition, one.Offset})
		}
	}
	answer["offsets"] = offsets
	return err
}

func byTopic[T any](offsets []place, convert func(int64) T) map[string]map[int32]T {
	topics := map[string]map[int32]T{}
	for _, one := range offsets {
		if topics[one.Topic] == nil {
			topics[one.Topic] = map[int32]T{}
		}
		topics[one.Topic][one.Partition] = convert(one.Offset)
	}
	return topics
}

func text(data []byte) any {
	if data == nil {
		return nil
	}
	return string(data)
}
