/* linux_event_consumer.h: version 1 of the interface through which an XS module (the provider)
 * takes the input of a Linux::Event Stream, Pipe or TTY (the host).
 *
 * Include it after perl.h. There is nothing to link: each side hands the other a table of
 * functions. Tables only ever grow, so never read past a table's struct_size.
 * docs/native-consumers.md, in the Linux::Event distribution, has the rules in full.
 *
 * This file may be copied, under the same terms as Perl itself.
 */

#ifndef LINUX_EVENT_CONSUMER_H
#define LINUX_EVENT_CONSUMER_H

#include <stddef.h>
#include <stdint.h>

#define LES_CONSUMER_ABI_VERSION 1

/* What message, input and flush return. */
#define LES_CONSUMER_CONTINUE 0 /* go on; from flush, also lift the consumer's pause */
#define LES_CONSUMER_PAUSE    1 /* as the host's pause */
#define LES_CONSUMER_CLOSE    2 /* call the object's close method */
#define LES_CONSUMER_ERROR    3 /* throw an exception that names the provider */

/* The provider's flags. */
#define LES_CONSUMER_F_START_PAUSED 1 /* read nothing until resume */
#define LES_CONSUMER_F_WANT_FLUSH   2 /* call flush after each burst of deliveries */
#define LES_CONSUMER_F_RAW_INPUT    4 /* call input with bytes, not message with frames */

/* Why input ended. */
#define LES_CONSUMER_EVENT_EOF           1
#define LES_CONSUMER_EVENT_READ_ERROR    2
#define LES_CONSUMER_EVENT_FRAMING_ERROR 3
#define LES_CONSUMER_EVENT_CLOSED        4
#define LES_CONSUMER_EVENT_DETACHED      5
#define LES_CONSUMER_EVENT_READ_CLOSED   6

/* The host's table. It is static, and each function takes the host context that create was given. */
typedef struct les_consumer_host_api_v1 {
    uint32_t abi_version;
    size_t struct_size;

    /* Lifts the consumer's pause. Outside a delivery it first delivers buffered input, and so may
     * run Perl code and croak. Returns 1 if input is flowing. */
    int (*resume)(pTHX_ void *host_context);
    /* Stops delivering and reading. Returns 0 once input has ended. */
    int (*pause)(pTHX_ void *host_context);
    /* A borrowed reference to the object. */
    SV *(*stream)(pTHX_ void *host_context);
    /* 1 once the object is closed or detached. */
    int (*is_closed)(pTHX_ void *host_context);
    /* Puts off destroy until the matching release. Returns 0, and needs no release, if too late. */
    int (*retain)(pTHX_ void *host_context);
    /* May run destroy, so touch neither context afterwards. */
    void (*release)(pTHX_ void *host_context);
} les_consumer_host_api_v1_t;

/* The provider's table. Every function but destroy may run Perl code and may croak. */
typedef struct les_consumer_ops_v1 {
    uint32_t abi_version;
    size_t struct_size;
    const char *name;
    uint32_t flags;

    /* Returns the context for one object, or NULL for failure. */
    void *(*create)(pTHX_ const les_consumer_host_api_v1_t *host, void *host_context, SV *stream);
    /* One frame, in a new scalar. Raise its count to keep it. */
    int (*message)(pTHX_ void *context, SV *frame);
    /* Called at most once, for the first ending. The text is never NULL. */
    void (*event)(pTHX_ void *context, uint32_t code, int error, const char *text);
    /* Called once, last. */
    void (*destroy)(pTHX_ void *context);
    int (*flush)(pTHX_ void *context);
    /* All unconsumed bytes, valid until it returns. *consumed starts at 0. */
    int (*input)(pTHX_ void *context, const char *data, size_t length, size_t *consumed);
} les_consumer_ops_v1_t;

#endif
