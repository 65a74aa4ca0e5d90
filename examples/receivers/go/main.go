// A complete receiver in Go. ../README.md describes its behaviour and how to run it.
package main

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	toleranceSeconds = 300
	maxBodyBytes     = 2 << 20
)

var secrets = strings.Split(requireEnv("WEBHOOK_SECRET"), ",")

func requireEnv(name string) string {
	value := os.Getenv(name)
	if value == "" {
		log.Fatalf("%s is not set", name)
	}
	return value
}

func computeMAC(key []byte, prefix string, body []byte) []byte {
	hash := hmac.New(sha256.New, key)
	hash.Write([]byte(prefix))
	hash.Write(body)
	return hash.Sum(nil)
}

// verifySignature reports whether timestamp is within the tolerance and any field is the signature of any secret.
func verifySignature(timestamp string, fields []string, sign func(secret string) string) bool {
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if err != nil || math.Abs(float64(time.Now().Unix())-float64(seconds)) > toleranceSeconds {
		return false
	}
	for _, secret := range secrets {
		expected := []byte(sign(secret))
		for _, field := range fields {
			if hmac.Equal(expected, []byte(field)) {
				return true
			}
		}
	}
	return false
}

func hasStandardSignature(header http.Header, body []byte) bool {
	timestamp := header.Get("webhook-timestamp")
	return verifySignature(timestamp, strings.Fields(header.Get("webhook-signature")), func(secret string) string {
		encoded := strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(strings.TrimPrefix(secret, "whsec_"))
		key, err := base64.RawStdEncoding.DecodeString(encoded)
		if err != nil || len(key) == 0 {
			log.Fatal("WEBHOOK_SECRET is malformed")
		}
		return "v1," + base64.StdEncoding.EncodeToString(computeMAC(key, header.Get("webhook-id")+"."+timestamp+".", body))
	})
}

func hasPrefixedSignature(header http.Header, body []byte) bool {
	fields := strings.Split(header.Get("x-kb-signature"), ",")
	timestamp := strings.TrimPrefix(fields[0], "t=")
	return verifySignature(timestamp, fields, func(secret string) string {
		return "v1=" + hex.EncodeToString(computeMAC([]byte(secret), timestamp+".", body))
	})
}

type object struct{ Type, ID string }

// event has the fields that this receiver needs. The full JSON is stored unchanged.
type event struct {
	ID        string
	CreatedAt time.Time `json:"created_at"`
	Object    object
	Test      bool
}

// store substitutes for a database: an append-only file of events, and in-memory indexes of it.
type store struct {
	sync.Mutex
	file      *os.File
	seenIDs   map[string]bool
	changedAt map[object]time.Time
}

func openStore(path string) (*store, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	s := &store{file: file, seenIDs: map[string]bool{}, changedAt: map[object]time.Time{}}
	saved, err := io.ReadAll(file)
	for _, line := range bytes.Split(saved, []byte("\n")) {
		// A line truncated by a crash was never acknowledged, so its event is redelivered.
		var e event
		if json.Unmarshal(line, &e) == nil {
			s.applyEvent(e)
		}
	}
	return s, err
}

// ingestEvent skips test events and duplicates. It syncs any other event to disk before it returns.
func (s *store) ingestEvent(raw []byte) error {
	var e event
	if err := json.Unmarshal(raw, &e); err != nil {
		return err
	}
	s.Lock()
	defer s.Unlock()
	switch {
	case e.Test:
		fmt.Println("test", e.ID)
	case s.seenIDs[e.ID]:
		fmt.Println("duplicate", e.ID)
	default:
		if _, err := fmt.Fprintf(s.file, "\n%s", bytes.ReplaceAll(raw, []byte("\n"), []byte(" "))); err != nil {
			return err
		}
		if err := s.file.Sync(); err != nil {
			return err
		}
		fmt.Println(s.applyEvent(e), e.ID)
	}
	return nil
}

func (s *store) applyEvent(e event) string {
	s.seenIDs[e.ID] = true
	if e.CreatedAt.Before(s.changedAt[e.Object]) {
		return "stale"
	}
	s.changedAt[e.Object] = e.CreatedAt
	return "applied"
}

func (s *store) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(response, request.Body, maxBodyBytes))
	switch {
	case err != nil:
		response.WriteHeader(http.StatusRequestEntityTooLarge)
	case !hasStandardSignature(request.Header, body) && !hasPrefixedSignature(request.Header, body):
		response.WriteHeader(http.StatusUnauthorized)
	case s.ingestEvent(body) != nil:
		response.WriteHeader(http.StatusInternalServerError)
	default:
		response.WriteHeader(http.StatusNoContent)
	}
}

type feedPage struct {
	Data       []json.RawMessage
	NextCursor string `json:"next_cursor"`
	HasMore    bool   `json:"has_more"`
}

func fetchFeedPage(cursor string) (page feedPage, err error) {
	request, err := http.NewRequest("GET", requireEnv("API_URL")+"/v1/webhook-events?cursor="+url.QueryEscape(cursor), nil)
	if err != nil {
		return page, err
	}
	request.Header.Set("authorization", "Bearer "+requireEnv("API_KEY"))
	response, err := (&http.Client{Timeout: 30 * time.Second}).Do(request)
	if err != nil {
		return page, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return page, fmt.Errorf("the feed returned status %s", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&page)
	return page, err
}

// reconcileFeed ingests the feed's events after cursor, and advances cursor.
func (s *store) reconcileFeed(cursor *string) error {
	for hasMore := true; hasMore; {
		page, err := fetchFeedPage(*cursor)
		if err != nil {
			return err
		}
		for _, raw := range page.Data {
			if err := s.ingestEvent(raw); err != nil {
				return err
			}
		}
		*cursor, hasMore = page.NextCursor, page.HasMore
	}
	fmt.Println("reconciled")
	return nil
}

func main() {
	s, err := openStore(requireEnv("STORE"))
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+requireEnv("PORT"))
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		for cursor := ""; ; time.Sleep(time.Hour) {
			if err := s.reconcileFeed(&cursor); err != nil {
				log.Print("reconciling failed: ", err)
			}
		}
	}()
	log.Fatal((&http.Server{Handler: s, ReadTimeout: 30 * time.Second}).Serve(listener))
}
