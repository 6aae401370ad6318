/* Written by cbindgen from crates/ffi, whose lib.rs states the calling pattern. Run `make header`. */

#ifndef LINUX_EVENT_CORE_H
#define LINUX_EVENT_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A Loop now keeps the object alive.
#define LE_RETAIN 1

// It no longer does.
#define LE_RELEASE 2

// No callback of the object will run again.
#define LE_DROP_CALLBACKS 4

// The object gives up its `data`.
#define LE_DROP_DATA 8

// The core is done with a handle's descriptor, and the handle stays open.
#define LE_RETURN_HANDLE 16

// The same, and the handle is to be closed.
#define LE_CLOSE_HANDLE 32

// The size of the host's read buffer: one read, with the default tuning.
#define LE_READ_BUFFER_SIZE 65536

// Not a program's callback: the host is to make a Stream of a Listener's new connection.
#define LE_CALLBACK_ACCEPT 16

// The callback that reports an Error.
#define LE_CALLBACK_ON_ERROR 10

// The callback for the end of input.
#define LE_CALLBACK_ON_EOF 9

// Not a program's callback: the host is to say whether the program still refers to a stream.
#define LE_CALLBACK_CHECK_REFERENCES 36

// The most variables that a request has: one for each field, and the server's own.
#define LE_MAX_VARIABLES 272

// As `rest`: any amount follows, through `le_http_write`.
#define LE_STREAMED -1

// What a node is, and what its two numbers mean.
typedef enum {
  // No value.
  LE_KIND_NOTHING,
  // `bits` is a signed number.
  LE_KIND_INTEGER,
  // `bits` is an unsigned number.
  LE_KIND_UNSIGNED,
  // `bits` is a double.
  LE_KIND_NUMBER,
  // `bits` is the address of `length` bytes.
  LE_KIND_BYTES,
  // The same, in UTF-8.
  LE_KIND_TEXT,
  // The same, as a packed socket address.
  LE_KIND_ADDRESS,
  // `bits` is an owner on the way out, and a handle on the way in.
  LE_KIND_OBJECT,
  // `length` values follow. On the way in, `bits` counts all the nodes that they take.
  LE_KIND_LIST,
  // As a list, of `length` pairs of a name and a value.
  LE_KIND_RECORD,
  // As a record, with the fields of an Error.
  LE_KIND_ERROR,
  // The host's own false, which is both 0 and the empty string. This and the rest only come in.
  LE_KIND_FALSE,
  // A reference to a sub.
  LE_KIND_CODE,
  // An open filehandle, whose descriptor is `bits`.
  LE_KIND_FILE,
  // A filehandle whose bytes do not go straight to its descriptor.
  LE_KIND_INDIRECT_FILE,
  // An object with overloading, as a list of its string and its filehandle. It may lack either.
  LE_KIND_OVERLOADED,
  // Any other reference.
  LE_KIND_REFERENCE,
} LeKind;

// Which method a read is.
typedef enum {
  LE_READ_KIND_RECV,
  LE_READ_KIND_LINE,
  LE_READ_KIND_UNTIL,
  LE_READ_KIND_EXACTLY,
} LeReadKind;

// Which of the Loop's drivers was called.
typedef enum {
  // Until `stop`.
  LE_RUN_MODE_RUN,
  // Until `stop`, or until nothing is alive.
  LE_RUN_MODE_RUN_UNTIL_IDLE,
  // Until `stop`, or for some seconds.
  LE_RUN_MODE_RUN_FOR,
  // One turn, waiting at most some milliseconds.
  LE_RUN_MODE_RUN_ONCE,
  // One turn, without waiting.
  LE_RUN_MODE_POLL,
  // One turn, waiting at most some seconds; it may nest, and ignores `stop`.
  LE_RUN_MODE_TURN,
  // No turn: only the callbacks that one resource's method left.
  LE_RUN_MODE_METHOD_CALLBACKS,
} LeRunMode;

// How the last callback ended.
typedef enum {
  // It returned, or there was none.
  LE_OUTCOME_RETURNED,
  // It died, and the host has dealt with the exception.
  LE_OUTCOME_HANDLED,
  // It died, and the exception goes on once its source has no callback left.
  LE_OUTCOME_PENDING,
} LeOutcome;

// What the host does next.
typedef enum {
  // Call back with the object.
  LE_ACTION_CALL,
  // Call back with no arguments.
  LE_ACTION_CALL_BARE,
  // Call back with the object and `bytes`.
  LE_ACTION_CALL_WITH_BYTES,
  // Call back with the object, `bytes` and `address`.
  LE_ACTION_CALL_WITH_PACKET,
  // Call back with the object, `bytes` as `content` says, and whether they are text.
  LE_ACTION_CALL_WITH_MESSAGE,
  // Call back with the object, `readable` and `writable`.
  LE_ACTION_CALL_WITH_FLAGS,
  // Call back with the object and the list in the reply.
  LE_ACTION_CALL_WITH_VALUES,
  // Nothing but what the status asks for.
  LE_ACTION_CONTINUE,
  // Run its pending signal handlers.
  LE_ACTION_SIGNALS,
  // End the run, whose ready count is `length`.
  LE_ACTION_DONE,
} LeAction;

// What the bytes of a message stand for.
enum LeContent
#if __STDC_VERSION__ >= 202311L
  : uint8_t
#endif // __STDC_VERSION__ >= 202311L
 {
  // Themselves.
  LE_CONTENT_BINARY,
  // Text with no character above 127.
  LE_CONTENT_ASCII,
  // Other text, in valid UTF-8.
  LE_CONTENT_UTF8,
};
#if __STDC_VERSION__ >= 202311L
typedef enum LeContent LeContent;
#else
typedef uint8_t LeContent;
#endif // __STDC_VERSION__ >= 202311L

// The error number of a failed system call. Displays as the system's text.
//
// nix's enum is not used: it drops numbers that it does not know, and its texts differ from `$!`.
typedef struct Errno Errno;

// One interpreter's engine.
typedef struct LeRuntime LeRuntime;

// A call's number: its family's place, counted from 1, and below that its place in the family.
typedef uint32_t LeCall;

// Bytes lent for one call. A null start stands for none.
typedef struct {
  const uint8_t *start;
  size_t length;
} LeBytes;

// A sum of the flags below; 0 is plain success.
typedef uint32_t LeStatus;

// The host's token for one of its objects. The core only hands it back.
typedef uint64_t LeOwner;
// For what the host does not know about.
#define LeOwner_NOBODY 0

// A kind, a generation and an index. Once its slot is emptied, a handle finds nothing.
typedef uint64_t LeHandle;
// Finds nothing in any table.
#define LeHandle_NONE 0

// One node.
typedef struct {
  LeKind kind;
  uint64_t bits;
  size_t length;
} LeValue;

// What `le_accept` is given, and what it makes.
typedef struct {
  LeHandle listener;
  LeHandle policy;
  // The Listener's TLS settings, or 0.
  LeHandle tls;
  LeOwner stream_owner;
  LeOwner session_owner;
  // Stays 0 after a failure.
  LeHandle stream;
  // Stays 0 without TLS too.
  LeHandle session;
} LeArrival;

// A read's arguments, which the host has checked.
typedef struct {
  // Its method.
  LeReadKind kind;
  // For `Until`.
  LeBytes delimiter;
  // For `Exactly`.
  size_t count;
  // In seconds, or negative for none.
  double timeout;
} LeRead;

// Space, on the host's stack, for the state of one run.
typedef struct {
  uint64_t opaque[16];
} LeRun;

// One step. The action says which other fields are set.
typedef struct {
  LeAction action;
  // An index for `le_callback_name`.
  uint32_t callback;
  LeOwner owner;
  const uint8_t *bytes;
  size_t length;
  const uint8_t *address;
  size_t address_length;
  bool readable;
  bool writable;
  LeContent content;
  // If the callback dies, the host must catch that, call `le_run_next` again, and rethrow later.
  bool guarded;
} LeStep;

// A change to the references that the host holds for one object.
typedef struct {
  // The object.
  uint64_t owner;
  // The bits of a [`ChangeFlags`].
  uint32_t flags;
  // The descriptor, for the two flags that concern a handle.
  int32_t fd;
} LeChange;

// What the latest call left for the host.
typedef struct {
  // Valid after `LE_CHANGED`.
  const LeChange *changes;
  // How many there are.
  size_t change_count;
  // A result, an exception, or the arguments of a callback.
  const LeValue *reply;
  // True during a call, for the host's signal handlers to see.
  bool is_busy;
} LeOutput;

// The seconds that a program gave for a Timer. NaN stands for anything that is not a number.
typedef struct {
  double after;
  // Also holds `at_epoch`.
  double at;
  double every;
  bool has_after;
  bool has_at;
  bool has_at_epoch;
  bool has_every;
} LeSchedule;

// One entry of a request's environment.
typedef struct {
  LeBytes name;
  LeBytes value;
} LeVariable;

// A request. Its bytes are lent until the next call.
typedef struct {
  // The host's Loop.
  LeOwner event_loop;
  // The end of the body, or all of it.
  LeBytes body;
  // Whether the body is too long to keep in memory.
  bool is_long;
  // How many `variables` are set.
  size_t count;
  // No name comes twice.
  LeVariable variables[LE_MAX_VARIABLES];
} LeRequest;

// A response, or its start.
typedef struct {
  // Anything that is not a status is refused.
  int64_t status;
  // The names and values of the fields, and then the pieces of the body.
  const LeBytes *strings;
  // How many of them belong to the fields.
  size_t field_strings;
  // How many belong to the body.
  size_t body_strings;
  // How many bytes of a file the host then sends by itself, or `LE_STREAMED`. With 0 it is complete.
  int64_t rest;
} LeResponse;

// The call failed, and the reply is the exception.
#define LE_FAILED 1

// With `LE_FAILED`: the reply is a reason, which goes after the name of the method.
#define LE_REFUSED 2

// The host must make the changes in the output before any of its own code runs.
#define LE_CHANGED 4

// The object has callbacks to run before the method returns.
#define LE_FOLLOW_UP 8

// The writer should wait for `on_drain`.
#define LE_BLOCKED 16

// The packet was not accepted.
#define LE_REJECTED 32



// The number of the call with this name, or 0.
LeCall le_call_number(LeBytes name);

// Makes a call. `nodes` is a list of its arguments, and the result is the reply. A constructor
// takes `owner`, and writes the new object's handle over `handle`.
LeStatus le_call(LeRuntime *runtime,
                 LeCall number,
                 LeOwner owner,
                 LeHandle *handle,
                 const LeValue *nodes,
                 size_t node_count);

// Makes a Stream of a Listener's new connection. If that fails, the Listener reports it.
LeStatus le_accept(LeRuntime *runtime, LeArrival *arrival);

// Lends the bytes for a native consumer's `input`. They stay valid until that callback has finished.
LeBytes le_consumer_input(const LeRuntime *runtime, LeHandle stream);

// Records how many of those bytes the consumer took.
LeStatus le_consumer_took(LeRuntime *runtime, LeHandle stream, size_t count);

// Sends one packet. `to` is a packed address, or none.
LeStatus le_dgram_send(LeRuntime *runtime, LeHandle dgram, LeBytes payload, LeBytes to);

// Whether one of the library's threads may be reading the environment.
bool le_is_environment_in_use(void);

// Blocks until none is.
void le_wait_for_environment(void);

// Makes a change that is safe while it is in use. A null name clears the environment, and a null value
// deletes the name.
void le_stage_environment_change(const char *name, const char *value);

// Once the environment is not in use: lends the next staged change, for the host to repeat.
bool le_take_environment_change(const char **name, const char **value);

// Puts another interpreter's view of an Event into `target`. Returns 0 for anything but an Event.
LeHandle le_event_copy(LeRuntime *target, const LeRuntime *source, LeHandle event, bool is_for_join);

// Ends a Timer, a registration, an `io` handle or a deferred call.
LeStatus le_cancel(LeRuntime *runtime, LeHandle handle);

// Whether a Loop belongs to this process.
bool le_loop_is_ours(const LeRuntime *runtime, LeHandle loop_id);

// Changes the interest of an `io` handle.
LeStatus le_io_set_events(LeRuntime *runtime, LeHandle io, LeBytes events);

// Queues a call: for a turn, or for a moment between two turns.
LeStatus le_defer(LeRuntime *runtime,
                  LeOwner owner,
                  LeHandle loop_id,
                  bool is_between_turns,
                  LeHandle *deferred);

// Makes a watch that has only callbacks for options. `handle` is the Loop's, and becomes the watch's.
LeStatus le_watch_new(LeRuntime *runtime,
                      LeOwner owner,
                      LeHandle *handle,
                      int32_t fd,
                      bool has_read,
                      bool has_write,
                      bool has_error);

// Makes an `io` handle.
LeStatus le_io_new(LeRuntime *runtime,
                   LeOwner owner,
                   LeHandle loop_id,
                   int32_t fd,
                   LeBytes events,
                   LeHandle *io);

// Lends the item if it is there already. If it is not, `item` stays as it is.
LeStatus le_read_now(LeRuntime *runtime, LeHandle stream, const LeRead *read, LeBytes *item);

// Makes the operation of a read that has to wait.
LeStatus le_read_later(LeRuntime *runtime,
                       LeOwner owner,
                       LeHandle stream,
                       const LeRead *read,
                       LeHandle *operation);

// Starts a run. After success, `le_run_end` must follow, whatever happens.
LeStatus le_run_begin(LeRuntime *runtime, LeRun *run, LeHandle handle, LeRunMode mode, double time);

// Runs the Loop until the host has something to do. `signals` is non-zero while the host has handlers to
// run. `buffer` is null, or has `LE_READ_BUFFER_SIZE` bytes that input for a callback may be read into.
LeStatus le_run_next(LeRuntime *runtime,
                     LeRun *run,
                     LeOutcome outcome,
                     int32_t *signals,
                     uint8_t *buffer,
                     LeStep *step);

// Leaves a run, at any point.
LeStatus le_run_end(LeRuntime *runtime, LeRun *run);

// An empty runtime, to be given back to `le_runtime_free`.
LeRuntime *le_runtime_new(void);

// Ends a runtime whose objects have all been freed.
void le_runtime_free(LeRuntime *runtime);

// Where the runtime leaves its output. The address never changes.
const LeOutput *le_runtime_output(LeRuntime *runtime);

// The static name of a callback, or null past the last one.
const char *le_callback_name(size_t index);

// Whether the library had blocked any signal when this process was forked.
bool le_has_inherited_signals(void);

// Unblocks those signals.
void le_unblock_inherited_signals(void);

// Writes corked output. Changes are reported by the next call, so the host runs no Perl code now.
void le_flush_corked_output(LeRuntime *runtime);

// Gives adopted listening sockets their flags back, and terminals their modes, because the process is ending.
void le_restore_descriptors(void);

// Reaps a child when it ends, without waiting for it now.
void le_reap_in_background(int32_t pid);

// Whether this thread subscribes to the signal. If so, makes sure that it is still blocked.
bool le_renew_signal_claim(int32_t number);

// The host's object is being destroyed.
LeStatus le_free(LeRuntime *runtime, LeHandle handle);

// Writes to a byte stream.
LeStatus le_stream_write(LeRuntime *runtime, LeHandle stream, LeBytes bytes);

// Frames a payload, and writes it.
LeStatus le_stream_send(LeRuntime *runtime, LeHandle stream, LeBytes payload);

// The time that deadlines follow, in seconds.
double le_now(const LeRuntime *runtime);

// Makes a Timer, and attaches it unless `loop_id` is 0.
LeStatus le_timer_new(LeRuntime *runtime,
                      LeOwner owner,
                      const LeSchedule *schedule,
                      LeHandle loop_id,
                      LeHandle *timer);

// The same, with seconds that are brought into range and never refused.
LeStatus le_timer_new_clamped(LeRuntime *runtime,
                              LeOwner owner,
                              double after,
                              double every,
                              LeHandle loop_id,
                              LeHandle *timer);

// Replaces a Timer's schedule.
LeStatus le_timer_reschedule(LeRuntime *runtime, LeHandle timer, const LeSchedule *schedule);

// Ends a Timer, even in a child of a plain fork.
LeStatus le_timer_abandon(LeRuntime *runtime, LeHandle timer);

// Where the Timer with this index lies. Only for a prefetch.
const uint8_t *le_timer_location(const LeRuntime *runtime, uint32_t index);

// Takes the request that `on_protocol` has announced.
LeStatus le_http_request(LeRuntime *runtime, LeHandle stream, LeRequest *output);

// Answers a request. `LE_REJECTED` says that the client gets no body. After a refusal nothing is written.
LeStatus le_http_respond(LeRuntime *runtime, LeHandle stream, const LeResponse *given);

// Adds to a streamed body.
LeStatus le_http_write(LeRuntime *runtime, LeHandle stream, LeBytes bytes);

// Sends one message. Text is in UTF-8.
LeStatus le_websocket_send(LeRuntime *runtime, LeHandle stream, LeBytes payload, bool is_text);

#endif  /* LINUX_EVENT_CORE_H */
