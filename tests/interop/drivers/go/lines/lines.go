// Package lines is the drivers' side of the input and output that the README describes.
package lines

import (
	"bufio"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Partition names a topic's partition.
type Partition struct {
	Topic  string
	Number int32
}

// Header is a record's header. A nil value is null.
type Header struct{ Key, Value []byte }

// Record is a record as every client sees it. A nil key or value is null.
type Record struct {
	Partition
	Timestamp  time.Time
	Key, Value []byte
	Headers    []Header
}

// Membership is what the verb `member` is given.
type Membership struct {
	Group, Topic, Protocol string
	SessionTimeout         time.Duration
}

// Route is what the verb `copier` is given.
type Route struct {
	ID, Source, Target string
	Partitions         int32
}

// Copier has the commands of the verb `copier`. Close also follows a command that fails.
type Copier interface {
	Copy(count int32) error
	End(commit bool) error
	Close()
}

// Driver is one client's way to do each verb.
type Driver struct {
	Produce func(bootstrap []string, codec string, records []Record)
	Consume func(bootstrap []string, partitions []Partition, count int64, deliver func(offset int64, record Record))
	Member  func(untilLeaving context.Context, bootstrap []string, membership Membership)
	Copier  func(bootstrap []string, route Route) Copier
}

// Serve is the main function of a driver.
func Serve(driver Driver) {
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "produce":
		byCodec := map[string][]Record{}
		for _, fields := range input() {
			byCodec[fields[2]] = append(byCodec[fields[2]], parseRecord(fields))
		}
		for codec, records := range byCodec {
			driver.Produce(addresses(args[1]), codec, records)
		}
	case len(args) == 2 && args[0] == "consume":
		var partitions []Partition
		var count int64
		for _, fields := range input() {
			partitions = append(partitions, parsePartition(fields))
			count += number(fields[2])
		}
		out := bufio.NewWriter(os.Stdout)
		driver.Consume(addresses(args[1]), partitions, count, func(offset int64, record Record) {
			printRecord(out, offset, record)
		})
		Check(out.Flush())
	case len(args) == 6 && args[0] == "member":
		untilLeaving, leave := context.WithCancel(context.Background())
		go func() {
			input()
			leave()
		}()
		timeout := time.Duration(number(args[5])) * time.Millisecond
		driver.Member(untilLeaving, addresses(args[1]), Membership{args[2], args[3], args[4], timeout})
	case len(args) == 6 && args[0] == "copier":
		Check(obey(driver.Copier(addresses(args[1]), Route{args[2], args[3], args[4], int32(number(args[5]))})))
	default:
		log.Fatal("usage: DRIVER VERB BOOTSTRAP [ARGUMENT...]")
	}
}

func obey(copier Copier) (err error) {
	defer copier.Close()
	for commands := bufio.NewScanner(os.Stdin); err == nil; {
		Report("done")
		if !commands.Scan() {
			return commands.Err()
		}
		if count, isCopy := strings.CutPrefix(commands.Text(), "copy "); isCopy {
			err = copier.Copy(int32(number(count)))
		} else {
			err = copier.End(commands.Text() == "commit")
		}
	}
	return err
}

// Settings returns the lines of the file that DRIVER_SETTINGS names, if it names one.
func Settings() map[string]string {
	settings := map[string]string{}
	if file := os.Getenv("DRIVER_SETTINGS"); file != "" {
		for line := range strings.Lines(string(Must(os.ReadFile(file)))) {
			key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
			settings[key] = value
		}
	}
	return settings
}

// Report prints an event, with the clock that all processes share.
func Report(event string, numbers ...any) {
	var now unix.Timespec
	Check(unix.ClockGettime(unix.CLOCK_MONOTONIC, &now))
	fmt.Println(append([]any{now.Nano(), event}, numbers...)...)
}

func addresses(list string) []string {
	return strings.Split(list, ",")
}

func input() (lines [][]string) {
	for line := range strings.Lines(string(Must(io.ReadAll(os.Stdin)))) {
		lines = append(lines, strings.Fields(line))
	}
	return lines
}

func parsePartition(fields []string) Partition {
	return Partition{fields[0], int32(number(fields[1]))}
}

func parseRecord(fields []string) Record {
	record := Record{
		Partition: parsePartition(fields),
		Timestamp: time.UnixMilli(number(fields[3])),
		Key:       decode(fields[4]),
		Value:     decode(fields[5]),
	}
	for i := 6; i < len(fields); i += 2 {
		record.Headers = append(record.Headers, Header{decode(fields[i]), decode(fields[i+1])})
	}
	return record
}

func printRecord(out io.Writer, offset int64, record Record) {
	fmt.Fprintf(out, "%s %d %d %d %s %s", record.Topic, record.Number, offset,
		record.Timestamp.UnixMilli(), encode(record.Key), encode(record.Value))
	for _, header := range record.Headers {
		fmt.Fprintf(out, " %s %s", encode(header.Key), encode(header.Value))
	}
	fmt.Fprintln(out)
}

func decode(field string) []byte {
	if field == "-" {
		return nil
	}
	return Must(hex.DecodeString(field[1:]))
}

func encode(data []byte) string {
	if data == nil {
		return "-"
	}
	return "x" + hex.EncodeToString(data)
}

func number(field string) int64 {
	return Must(strconv.ParseInt(field, 10, 64))
}

// Must returns the value, or ends the driver with the error.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Check ends the driver if there is an error.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
