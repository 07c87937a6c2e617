//! The gRPC codec. Unlike tonic's, it blames the sender for bytes that do not decode, and counts
//! a batch's records before allocating them: two bytes on the wire can ask for fifty in memory.

use std::{any::TypeId, marker::PhantomData};

use bytes::Buf;
use prost::{
    Message,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};
use tonic::{
    Status,
    codec::{DecodeBuf, Decoder},
};
use tonic_prost::ProstEncoder;

use crate::{BATCH_RECORDS_MAX, RECORD_PARTS_MAX, v1::AppendRequest};

pub(crate) struct Codec<Out, In>(PhantomData<(Out, In)>);

impl<Out, In> Default for Codec<Out, In> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Out: Message + 'static, In: Message + Default + 'static> tonic::codec::Codec
    for Codec<Out, In>
{
    type Encode = Out;
    type Decode = In;
    type Encoder = ProstEncoder<Out>;
    type Decoder = BoundedDecoder<In>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(Default::default())
    }

    fn decoder(&mut self) -> Self::Decoder {
        BoundedDecoder(PhantomData)
    }
}

pub(crate) struct BoundedDecoder<T>(PhantomData<T>);

impl<T: Message + Default + 'static> Decoder for BoundedDecoder<T> {
    type Item = T;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<T>, Status> {
        let bytes = buffer.copy_to_bytes(buffer.remaining());
        if TypeId::of::<T>() == TypeId::of::<AppendRequest>() {
            check_counts(&bytes)?;
        }
        let malformed = |error| Status::invalid_argument(format!("malformed request: {error}"));
        T::decode(bytes).map(Some).map_err(malformed)
    }
}

fn check_counts(request: &[u8]) -> Result<(), Status> {
    const BATCH: u32 = 1;
    const RECORDS: u32 = 6;
    const PARTS: u32 = 2;
    let records = fields(request, BATCH).flat_map(|batch| fields(batch, RECORDS));
    for (position, record) in records.enumerate() {
        if position == BATCH_RECORDS_MAX {
            return Err(Status::out_of_range(format!(
                "the batch is past the limit of {BATCH_RECORDS_MAX} records"
            )));
        }
        if fields(record, PARTS).nth(RECORD_PARTS_MAX).is_some() {
            return Err(Status::out_of_range(format!(
                "record {position} of the batch is past the limit of {RECORD_PARTS_MAX} content parts"
            )));
        }
    }
    Ok(())
}

/// The values of one length-delimited field. Stops at bytes that decoding will refuse anyway.
fn fields(mut message: &[u8], wanted: u32) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        while !message.is_empty() {
            let (number, wire_type) = decode_key(&mut message).ok()?;
            if (number, wire_type) == (wanted, WireType::LengthDelimited) {
                let length = usize::try_from(decode_varint(&mut message).ok()?).ok()?;
                return message.split_off(..length);
            }
            skip_field(wire_type, number, &mut message, DecodeContext::default()).ok()?;
        }
        None
    })
}
