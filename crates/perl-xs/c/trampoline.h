/* What Rust and the trampoline share. bindgen reads this file. */

#define PERL_NO_GET_CONTEXT
#include <EXTERN.h>
#include <perl.h>

#include <linux_event_consumer.h>

typedef struct trampoline_context trampoline_context;

typedef enum { trampoline_DELIVER, trampoline_FLUSH, trampoline_EVENT } trampoline_request;

/* One call into Rust: what it is asked, and what it wants done once it has returned. */
typedef struct trampoline_visit {
    trampoline_request request;
    const char *bytes; /* the input, the frame, or the event's text */
    size_t length;
    uint32_t code;
    int error;
    PerlInterpreter *interpreter;
    trampoline_context *context;

    AV *calls;     /* for each method: the number of its arguments, its name, then the arguments */
    SV *exception; /* thrown after those calls */
    size_t consumed;
    int status;
} trampoline_visit;

/* The Rust side of one object. Neither function unwinds. */
typedef struct trampoline_consumer {
    void *state;
    void (*visit)(void *state, trampoline_visit *visit);
    void (*drop)(void *state);
} trampoline_consumer;

/* Rust calls these two, which only allocate. */
void *trampoline_new(const les_consumer_host_api_v1_t *host, void *host_context, trampoline_consumer consumer);
SV *trampoline_resumer(pTHX_ trampoline_context *context);

/* The host calls these. */
int trampoline_message(pTHX_ void *context, SV *frame);
int trampoline_input(pTHX_ void *context, const char *data, size_t length, size_t *consumed);
int trampoline_flush(pTHX_ void *context);
void trampoline_event(pTHX_ void *context, uint32_t code, int error, const char *text);
void trampoline_destroy(pTHX_ void *context);
